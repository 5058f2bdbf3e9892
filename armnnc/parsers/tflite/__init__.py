"""The TfLite parser: a reader, and one file of lowerings for each operator family."""

from armnnc.files import InputFile
from armnnc.parsers.tflite import (
    bitwise,
    control,
    detection,
    elementwise,
    indexing,
    mediapipe,
    movement,
    recurrent,
    reduction,
    signal,
    spatial,
    stablehlo,
    stablehlo_indexing,
)
from armnnc.parsers.tflite.graph import TfLiteGraph
from armnnc.parsers.tflite.reader import Model
from armnnc.samples.names import find_by_name

__all__ = [
    "bitwise",
    "control",
    "detection",
    "elementwise",
    "indexing",
    "mediapipe",
    "movement",
    "recurrent",
    "reduction",
    "signal",
    "spatial",
    "stablehlo",
    "stablehlo_indexing",
]


def read_tflite(file: InputFile, signature: str | None, subgraph: int) -> TfLiteGraph:
    """The subgraph of the named signature, or with that position; otherwise `subgraph`, if there is one."""
    model = Model(file)
    if signature is None:
        return TfLiteGraph(model, subgraph if subgraph < model.subgraph_count else 0, chosen=False)
    if signature not in model.signatures and signature.isdecimal() and int(signature) < model.subgraph_count:
        return TfLiteGraph(model, int(signature))
    names = list(model.signatures)
    chosen = model.signatures[names[find_by_name(signature, names, "signature")]]
    return TfLiteGraph(model, chosen.subgraph, signature=chosen)
