"""Vectorised NumPy kernels, by family. Each works out its own output shape."""

from armnnc.reference.kernels import detection, elementwise, movement, recurrent, reduction, spatial, weighted

__all__ = ["detection", "elementwise", "movement", "recurrent", "reduction", "spatial", "weighted"]
