"""TfLite operators, one row for each form that matters."""

from tests.cases.tflite import control, elementwise, movement, recurrent, reduction, spatial, traps
from tests.cases.tflite.rows import CASES

__all__ = ["CASES", "control", "elementwise", "movement", "recurrent", "reduction", "spatial", "traps"]
