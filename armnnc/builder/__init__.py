"""Builds networks: emits and folds layers, and holds the recipes that both parsers and the passes share.

While building, any rank, Boolean and Signed64 are allowed; the passes bring what survives within Arm NN's limits.
Each recipe class extends the one before it: Emitter, Movement, Arithmetic, Functions, Reductions, Indexing,
Scattering, Weighted, Spatial, Fourier, Sampling, Recurrent.
"""

from armnnc.builder.recurrent import Recurrent


class Builder(Recurrent):
    """All the recipes."""
