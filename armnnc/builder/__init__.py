"""Builds networks, for both parsers and the passes.

`Builder` emits and folds layers, moves data and does elementwise arithmetic. The other modules hold recipes: plain
functions that take a builder. While building, any rank, Boolean and Signed64 are allowed; the passes bring what
survives within Arm NN's limits.

A length that only a run tells belongs to the value that has it (`lengths`, `padded`). A recipe keeps the padding out
of its result, or refuses.
"""

from armnnc.builder.open_movement import Builder

__all__ = ["Builder"]
