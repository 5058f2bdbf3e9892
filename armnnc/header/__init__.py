"""Writes a C++ class that loads and runs one .armnn file."""
