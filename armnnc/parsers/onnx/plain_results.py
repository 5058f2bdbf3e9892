"""A file cannot give dictionaries, nor fail on a value. Two operators of ai.onnx.ml do, and change as a model is read.

So the lowerings and ONNX Runtime, which verifies them, see the same model.
"""

import onnx
from onnx import helper

_LISTED_LABELS = 20


def _unzipped(node: onnx.NodeProto, output: onnx.ValueInfoProto) -> str:
    labels = [label for attribute in node.attribute for label in attribute.ints]
    labels += [text.decode(errors="replace") for attribute in node.attribute for text in attribute.strings]
    node.op_type, node.domain = "Identity", ""
    del node.attribute[:]
    output.type.CopyFrom(helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, None))
    listed = ", ".join(map(repr, labels[:_LISTED_LABELS])) + ", ..." * (len(labels) > _LISTED_LABELS)
    return f"output {output.name!r} is a list of dictionaries in the source; the file has a column for each of {listed}"


def make_results_plain(graph: onnx.GraphProto) -> list[str]:
    """Returns what a user should know of the changes."""
    outputs = {output.name: output for output in graph.output}
    notes = []
    for node in (node for node in graph.node if node.domain == "ai.onnx.ml"):
        if node.op_type == "ZipMap" and len(node.output) == 1 and node.output[0] in outputs:
            notes.append(_unzipped(node, outputs[node.output[0]]))
        for attribute in node.attribute if node.op_type == "OneHotEncoder" else ():
            if attribute.name == "zeros" and not attribute.i:
                attribute.i = 1
                notes.append("a category that a OneHotEncoder does not know gives zeros, where the source fails")
    return list(dict.fromkeys(notes))
