"""Operations on the bits of integers."""

from typing import Literal

from armnnc.builder import Builder, bits
from armnnc.errors import UnsupportedModelError
from armnnc.network import Value
from armnnc.network.shapes import require
from armnnc.parsers.onnx.context import Context, onnx_op
from armnnc.parsers.onnx.reader import DATA_TYPES, type_name
from armnnc.parsers.traits import OpTrait

_LOGIC = {"BitwiseAnd": bits.bitwise_and, "BitwiseOr": bits.bitwise_or, "BitwiseXor": bits.bitwise_xor}


@onnx_op(*_LOGIC, traits=OpTrait.ELEMENTWISE)
def logic(b: Builder, x: Value, y: Value, *, node: Context) -> Value:
    return _LOGIC[node.operator](b, x, y)


@onnx_op("BitShift", traits=OpTrait.ELEMENTWISE)
def shift(b: Builder, x: Value, places: Value, *, direction: Literal["LEFT", "RIGHT"]) -> Value:
    x, places = b.aligned(x, places)
    return bits.shift_left(b, x, places) if direction == "LEFT" else bits.shift_right(b, x, places)


@onnx_op("BitCast", traits=OpTrait.VERBATIM | OpTrait.ELEMENTWISE, limits="floats only if they are constant")
def bit_cast(b: Builder, x: Value, *, node: Context, to: int) -> Value:
    for element_type in (node.model.carried.get(x), to):
        if element_type is not None and element_type not in DATA_TYPES:
            raise UnsupportedModelError(f"Arm NN has no {type_name(element_type)} tensors")
    require(x.data_type.dtype.itemsize == DATA_TYPES[to].dtype.itemsize, "the two types differ in width")
    return bits.reinterpret(b, b.restate(x, None), DATA_TYPES[to])
