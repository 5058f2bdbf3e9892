"""ONNX operators, one row for each form that matters."""

from tests.cases.onnx import control, elementwise, movement, quantized, recurrent, reduction, spatial
from tests.cases.onnx.rows import CASES

__all__ = ["CASES", "control", "elementwise", "movement", "quantized", "recurrent", "reduction", "spatial"]
