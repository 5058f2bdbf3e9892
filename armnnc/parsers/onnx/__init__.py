"""The ONNX parser: a reader, and one file of lowerings for each operator family."""

from armnnc.files import InputFile
from armnnc.parsers.onnx import (
    control,
    dynamic_quantization,
    elementwise,
    indexing,
    matrices,
    movement,
    normalization,
    quantized,
    recurrent,
    reduction,
    resize,
    sampling,
    shapes,
    signal,
    spatial,
)
from armnnc.parsers.onnx.graph import OnnxGraph
from armnnc.parsers.onnx.reader import Model

__all__ = [
    "control",
    "dynamic_quantization",
    "elementwise",
    "indexing",
    "matrices",
    "movement",
    "normalization",
    "quantized",
    "recurrent",
    "reduction",
    "resize",
    "sampling",
    "shapes",
    "signal",
    "spatial",
]


def read_onnx(file: InputFile, encoding: str) -> OnnxGraph:
    model = Model(file, encoding)
    return OnnxGraph(model, model.proto.graph, model.opsets)
