"""ONNX operators on tensors whose length depends on the data. Each module registers its rules."""

from armnnc.parsers.onnx.padded import layers, movement, reduction, shapes

__all__ = ["layers", "movement", "reduction", "shapes"]
