"""Changes to an ONNX model that keep its meaning, and get a more exact answer from ONNX Runtime."""

from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import count
from typing import Any, TypeVar

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from armnnc.parsers.onnx.context import onnx_op
from armnnc.parsers.onnx.nodes import operator_of
from armnnc.parsers.onnx.reader import domain_of
from armnnc.parsers.traits import OpTrait

_BROADCASTING_OPSET = 7


def graphs_in(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.type == attribute.GRAPH:
                yield from graphs_in(attribute.g)


class _Writer:
    """Makes the nodes that go before one node, and holds those that follow it."""

    def __init__(self, prefix: str) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.following: list[onnx.NodeProto] = []
        self._names = (f"{prefix}/{number}" for number in count())

    def op(self, operator: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [next(self._names)], **attributes))
        return str(self.nodes[-1].output[0])

    def constant(self, value: Any) -> str:
        return self.op("Constant", value=numpy_helper.from_array(np.asarray(value)))


W = TypeVar("W", bound=_Writer)


def _rewrite(model: onnx.ModelProto, writer: W, change: Callable[[W, onnx.NodeProto], None]) -> None:
    for graph in reversed(list(graphs_in(model.graph))):
        position = 0
        while position < len(graph.node):
            change(writer, graph.node[position])
            for offset, node in enumerate(writer.nodes):
                graph.node.insert(position + offset, node)
            position += len(writer.nodes) + 1
            for node in writer.following:
                graph.node.insert(position, node)
                position += 1
            writer.nodes.clear()
            writer.following.clear()


def avoid_saturation(model: onnx.ModelProto, element_type: Callable[[str], int]) -> None:
    """On x86 without VNNI, ONNX Runtime sums pairs of uint8 x int8 products in 16 bits, which saturates.

    That is no property of the model. With 128 added to the weights and their zero point, it is exact.
    """
    stated = {tensor.name: tensor.data_type for graph in graphs_in(model.graph) for tensor in graph.initializer}

    def has_type(node: onnx.NodeProto, positions: tuple[int, ...], wanted: int) -> bool:
        names = [node.input[position] for position in positions if position < len(node.input) and node.input[position]]
        known = [stated[name] for name in names if name in stated]
        return wanted in (known or map(element_type, names))

    def change(w: _Writer, node: onnx.NodeProto) -> None:
        def shifted(name: str) -> str:
            total = w.op("Add", w.op("Cast", name, to=TensorProto.INT32), w.constant(np.int32(128)))
            return w.op("Cast", total, to=TensorProto.UINT8)

        factor, weights = onnx_op.properties_of(operator_of(node)).factors
        for weight, zero in weights:
            if has_type(node, (weight, zero), TensorProto.INT8) and not has_type(node, factor, TensorProto.INT8):
                node.input.extend([""] * (zero + 1 - len(node.input)))
                node.input[weight] = shifted(node.input[weight])
                node.input[zero] = shifted(node.input[zero]) if node.input[zero] else w.constant(np.uint8(128))

    _rewrite(model, _Writer("armnnc/unsigned"), change)


def ask_for_full_accuracy(model: onnx.ModelProto) -> None:
    """`accuracy_level` only permits MatMulNBits to narrow its activations."""
    for node in (node for graph in graphs_in(model.graph) for node in graph.node if node.op_type == "MatMulNBits"):
        for attribute in (attribute for attribute in node.attribute if attribute.name == "accuracy_level"):
            attribute.i = 0


def centre_instance_norms(model: onnx.ModelProto, element_type: Callable[[str], int]) -> None:
    """ONNX Runtime scales the input and its mean apart, and on a flat channel their difference is all rounding."""

    def change(w: _Writer, node: onnx.NodeProto) -> None:
        if node.op_type == "InstanceNormalization" and element_type(node.input[0]) == TensorProto.FLOAT:
            node.input[0] = w.op("Sub", node.input[0], w.op("GlobalAveragePool", node.input[0]))

    if any(domain_of(entry.domain) == "" and entry.version >= _BROADCASTING_OPSET for entry in model.opset_import):
        _rewrite(model, _Writer("armnnc/centred"), change)


class _FloatWriter(_Writer):
    """Also makes floats of quantised operands. One that a DynamicQuantizeLinear makes is not rounded."""

    def __init__(self, model: onnx.ModelProto) -> None:
        super().__init__("armnnc/float")
        self._quantizers = {
            node.output[0]: (node.input[0], node.output[1])
            for node in model.graph.node
            if OpTrait.DYNAMIC_QUANTIZER in onnx_op.traits_of(operator_of(node))
        }

    def centred(self, stored: str, zero: str) -> str:
        if stored in self._quantizers:
            return self.op("Div", *self._quantizers[stored])
        floats = self.op("Cast", stored, to=TensorProto.FLOAT)
        return self.op("Sub", floats, self.op("Cast", zero, to=TensorProto.FLOAT)) if zero else floats

    def real(self, stored: str, scale: str, zero: str) -> str:
        return self.op("Mul", self.centred(stored, zero), scale)


def _become_sum(node: onnx.NodeProto, product: str, bias: str) -> None:
    node.input[:] = [product, bias] if bias else [product]
    node.op_type, node.domain = "Add" if bias else "Identity", ""


def _integer_product(w: _FloatWriter, node: onnx.NodeProto, given: list[str]) -> None:
    node.input[:] = w.centred(given[0], given[2]), w.centred(given[1], given[3])
    node.op_type = node.op_type.removesuffix("Integer")


def _scaled_product(w: _FloatWriter, node: onnx.NodeProto, given: list[str]) -> None:
    _become_sum(node, w.op("MatMul", w.real(*given[0:6:2]), w.real(*given[1:6:2])), given[6])


def _dynamic_product(w: _FloatWriter, node: onnx.NodeProto, given: list[str]) -> None:
    _become_sum(node, w.op("MatMul", given[0], w.real(*given[1:4])), given[4])


def _dynamic_lstm(w: _FloatWriter, node: onnx.NodeProto, given: list[str]) -> None:
    for weight, first in ((1, 8), (2, 10)):
        by_direction = w.constant(np.array([0, 1, -1], np.int64))
        scale, zero = (w.op("Reshape", name, by_direction) for name in given[first : first + 2])
        node.input[weight] = w.op("Transpose", w.real(given[weight], scale, zero), perm=[0, 2, 1])
    del node.input[8:]
    node.op_type, node.domain = "LSTM", ""


FLOAT_FORMS = {
    "MatMulInteger": _integer_product,
    "ConvInteger": _integer_product,
    "MatMulIntegerToFloat": _scaled_product,
    "DynamicQuantizeMatMul": _dynamic_product,
    "DynamicQuantizeLSTM": _dynamic_lstm,
}


def compute_in_float(model: onnx.ModelProto, results: Collection[str]) -> None:
    """The nodes with those results get the same weights as floats, and their other inputs unrounded."""

    def change(w: _FloatWriter, node: onnx.NodeProto) -> None:
        if any(name in results for name in node.output):
            FLOAT_FORMS[node.op_type](w, node, [*node.input, *[""] * 7])

    _rewrite(model, _FloatWriter(model), change)


def expand_attention_masks(model: onnx.ModelProto) -> None:
    """ONNX lets one row of a mask serve all the queries, and ONNX Runtime wants a row for each."""

    def change(w: _Writer, node: onnx.NodeProto) -> None:
        if (domain_of(node.domain), node.op_type) == ("", "Attention") and any(node.input[3:4]):
            queries = w.op("Shape", node.input[0], start=-2, end=-1)
            node.input[3] = w.op("Expand", node.input[3], w.op("Concat", queries, w.constant([1]), axis=0))

    _rewrite(model, _Writer("armnnc/expanded"), change)


def trim_noise(model: onnx.ModelProto, likes: Mapping[str, str]) -> None:
    """The file takes noise for the largest size. The source reads as much of it as the tensor in `likes` is long."""

    def change(w: _Writer, node: onnx.NodeProto) -> None:
        for position, name in enumerate(node.input):
            if name in likes:
                shape = w.op("Shape", likes[name])
                node.input[position] = w.op("Slice", name, w.op("Sub", shape, shape), shape)

    if likes:
        _rewrite(model, _Writer("armnnc/trimmed"), change)


def clear_sliding_caches(model: onnx.ModelProto) -> None:
    """ONNX Runtime leaves stale memory in the rows of a sliding cache that hold no position. The file has zeros."""

    def change(w: _Writer, node: onnx.NodeProto) -> None:
        settings = {attribute.name: attribute.i for attribute in node.attribute}
        if operator_of(node) != "com.microsoft.GroupQueryAttention" or not settings.get("sliding_window_cache"):
            return
        capacity = w.op("Gather", w.op("Shape", node.input[3]), w.constant(2))
        last = w.op("Reshape", w.op("Cast", node.input[5], to=TensorProto.INT64), w.constant([-1, 1, 1, 1]))
        # Once the cache has been full, its last filled row goes round between the window's end and its own.
        window_end = w.constant(settings.get("local_window_size", 0) - 1)
        wrapped = w.op("Add", w.op("Mod", w.op("Sub", last, capacity), w.op("Sub", capacity, window_end)), window_end)
        last_row = w.op("Where", w.op("Less", last, capacity), last, wrapped)
        rows = w.op("Reshape", w.op("Range", w.constant(0), capacity, w.constant(1)), w.constant([-1, 1]))
        is_unused = w.op("Greater", rows, last_row)
        zero = w.op("Sub", node.input[3], node.input[3])
        for position, name in list(enumerate(node.output))[1:3]:
            if name:
                node.output[position] = f"{name}/stale"
                w.following.append(helper.make_node("Where", [is_unused, zero, node.output[position]], [name]))

    _rewrite(model, _Writer("armnnc/cleared"), change)
