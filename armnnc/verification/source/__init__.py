"""Runs the source in LiteRT or ONNX Runtime."""
