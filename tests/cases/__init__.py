"""The table of operator cases."""

from tests.cases import onnx, tflite

CASES = tflite.CASES + onnx.CASES
