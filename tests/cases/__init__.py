"""The table of operator cases."""

from tests.cases import onnx_cases, tflite_cases

CASES = tflite_cases.CASES + onnx_cases.CASES
