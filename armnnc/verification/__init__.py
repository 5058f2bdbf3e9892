"""Holds a written file against its source, run in LiteRT or ONNX Runtime."""
