"""Inputs to run a network on, generated or the user's own, and how large its tensors get on them."""
