"""Runs the file, in the reference pass or on a real Arm NN. Nothing here judges."""
