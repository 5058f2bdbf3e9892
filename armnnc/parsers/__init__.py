"""Reads source models and lowers their operators to Arm NN layers."""
