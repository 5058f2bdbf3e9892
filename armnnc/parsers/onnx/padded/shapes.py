"""Arithmetic on shapes that have open lengths in them, and the tensors that are made from those."""

import operator
from functools import reduce
from math import prod

import numpy as np
from onnx import TensorProto

from armnnc.builder.emitter import BOOL, F32, I32, I64
from armnnc.network import Value
from armnnc.network.contract import Noise
from armnnc.parsers.padded.lengths import Length, divided, highest, larger, lowest, smaller
from armnnc.parsers.padded.rules import RULES, Call, Inputs, arithmetic, entries_of, moved_sizes
from armnnc.parsers.padded.values import as_sizes, elements_in, sizes_of

rule = RULES["onnx"]

for name, function in {"Add": operator.add, "Sub": operator.sub, "Mul": operator.mul, "Div": divided}.items():
    rule(name, on_sizes=True)(arithmetic(function))


@rule("Where", on_sizes=True)
def _chosen_sizes(call: Call) -> Inputs | None:
    return moved_sizes(call, slice(1, 3))


@rule("Min", "Max", on_sizes=True)
def _extreme_sizes(call: Call) -> Value:
    choose = smaller if call.operator == "Min" else larger
    pairwise = np.frompyfunc(lambda first, second: choose(call.b, first, second), 2, 1)
    return as_sizes(call.b, reduce(pairwise, map(entries_of, call.given)), call[0].data_type)


@rule("ReduceMin", "ReduceProd", on_sizes=True)
def _reduced_sizes(call: Call) -> Value | None:
    x, entries = call[0], entries_of(call[0]).ravel().tolist()
    if x.rank != 1 or call.attributes.get("noop_with_empty_axes"):
        return None
    result = prod(entries) if call.operator == "ReduceProd" else reduce(lambda a, z: smaller(call.b, a, z), entries)
    return as_sizes(call.b, [result] if call.attributes.get("keepdims", 1) else result, x.data_type)


@rule("Equal", on_sizes=True)
def _equal_sizes(call: Call) -> Value | None:
    """Exports test a shape for -1 before they expand to it."""
    differences = np.array(entries_of(call[0]) - entries_of(call[1]), object)
    if any(isinstance(each, Length) and lowest(each) <= 0 <= highest(each) for each in differences.flat):
        return None
    return call.b.constant(differences == 0, BOOL)


@rule("Cast", on_sizes=True)
def _cast_sizes(call: Call) -> Value | None:
    data_type = {TensorProto.INT32: I32, TensorProto.INT64: I64, TensorProto.FLOAT: F32}.get(call.attributes["to"])
    return None if data_type is None else as_sizes(call.b, entries_of(call[0]), data_type)


@rule("Shape")
def _shape(call: Call) -> Value:
    return as_sizes(call.b, sizes_of(call[0])[call.attributes.get("start", 0) : call.attributes.get("end")], I64)


@rule("Size")
def _size(call: Call) -> Value:
    return as_sizes(call.b, elements_in(call[0]), I64)


@rule("ConstantOfShape")
def _constant_of_shape(call: Call) -> Inputs:
    sizes = call.sizes(0, "shape") or []
    return call.sized(sizes, call.ordinary({0: call.b.constant(list(map(highest, sizes)), I64)}))


@rule("RandomNormalLike", "RandomUniformLike")
def _noise(call: Call) -> Inputs:
    results, network = call.ordinary(), call.b.draft.network
    network.contract = network.contract.with_input(call.node.writes[0], role=Noise(is_padded=True))
    return call.sized(sizes_of(call[0]), results)
