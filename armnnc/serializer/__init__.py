"""Reads and writes .armnn files."""
