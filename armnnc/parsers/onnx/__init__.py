"""The ONNX parser: a reader, and one file of lowerings for each operator family."""

from armnnc.files import InputFile
from armnnc.parsers.onnx import (
    attention,
    bitwise,
    block_weights,
    control,
    dynamic_quantization,
    elementwise,
    experts,
    fused,
    group_query,
    indexing,
    legacy,
    linear_attention,
    linear_models,
    matrices,
    movement,
    normalization,
    packed_weights,
    preprocessing,
    quantized,
    recurrent,
    reduction,
    resize,
    roi_align,
    rotary,
    sampling,
    shapes,
    signal,
    spatial,
    support_vectors,
    tree_ensembles,
)
from armnnc.parsers.onnx.graph import OnnxGraph
from armnnc.parsers.onnx.reader import Model

__all__ = [
    "attention",
    "bitwise",
    "block_weights",
    "control",
    "dynamic_quantization",
    "elementwise",
    "experts",
    "fused",
    "group_query",
    "indexing",
    "legacy",
    "linear_attention",
    "linear_models",
    "matrices",
    "movement",
    "normalization",
    "packed_weights",
    "preprocessing",
    "quantized",
    "recurrent",
    "reduction",
    "resize",
    "roi_align",
    "rotary",
    "sampling",
    "shapes",
    "signal",
    "spatial",
    "support_vectors",
    "tree_ensembles",
]


def read_onnx(file: InputFile, encoding: str) -> OnnxGraph:
    model = Model(file, encoding)
    return OnnxGraph(model, model.proto.graph, model.opsets)
