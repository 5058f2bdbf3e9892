"""Faults of releases after 23.08, as read in their source. A file for any target may meet them."""

import numpy as np

from armnnc import network as nn
from armnnc.network import BinaryOperation, DataType, Layer, Value
from armnnc.network.descriptors.superseded import current_form
from armnnc.network.graph import Readers
from armnnc.network.narrow import WidenedTensor
from armnnc.platforms import ACCELERATED, EVERY_BACKEND
from armnnc.target.fault import Fault, Workaround
from armnnc.target.rules import ALL_LAYERS


def _bounded_value(layer: Layer | None, operation: BinaryOperation) -> Value | None:
    """The other operand, if the layer is that operation with a constant of one element."""
    if layer is None or current_form(layer.descriptor) != nn.ElementwiseBinaryDescriptor(operation):
        return None
    bound, other = layer.inputs if layer.inputs[0].is_constant else layer.inputs[::-1]
    return other if bound.is_constant and bound.size == 1 else None


def _becomes_wrong_clamp(layer: Layer, readers: Readers) -> bool:
    raised = _bounded_value(layer, BinaryOperation.Minimum)
    x = raised and len(readers[raised]) == 1 and _bounded_value(raised.producer, BinaryOperation.Maximum)
    return bool(raised and x and not (x.data_type.is_float and x is raised.operands[0]))


def _maker(value: Value, operation: BinaryOperation) -> Layer | None:
    made = value.made_by is not None and current_form(value.made_by).choice is operation
    return value.producer if made else None


def _add_mul_add(layer: Layer) -> tuple[Layer, Layer] | None:
    """The first Add and the Mul, if the layer ends a chain that CpuAcc tries to fuse."""
    product = _maker(layer.output, BinaryOperation.Add) and _maker(layer.inputs[0], BinaryOperation.Mul)
    total = product and _maker(product.inputs[0], BinaryOperation.Add)
    if not (product and total and total.inputs[0].shape == total.inputs[1].shape):
        return None
    per_channel = all(each.inputs[1].size == each.inputs[1].shape[-1] for each in (product, layer))
    return (total, product) if per_channel else None


def _fuses_past_a_reader(layer: Layer, readers: Readers) -> bool:
    if not (chain := _add_mul_add(layer)):
        return False
    total, product = (len(readers[each.output]) for each in chain)
    return total > 2 or product > 1 or len(readers[layer.output]) > 1


def _dequantized_type(value: Value, readers: Readers) -> DataType | None:
    """If it is a constant that the file stores before a Dequantize."""
    if isinstance(value.constant, WidenedTensor):
        return value.constant.narrow.info.data_type
    first = readers[value][0] if value.is_constant and readers[value] else None
    return value.data_type if first and isinstance(first.descriptor, nn.DequantizeDescriptor) else None


def widens_only_float16(readers: Readers) -> bool:
    """Arm NN takes that for the mark of a float16 TfLite model."""
    return {_dequantized_type(value, readers) for value in readers} - {None} == {DataType.Float16}


def _turns_the_file_to_float16(layer: Layer, readers: Readers) -> bool:
    """It is told once, of the first layer that reads such a constant."""
    if all(_dequantized_type(value, readers) is not DataType.Float16 for value in layer.inputs):
        return False
    first = next(value for value in readers if _dequantized_type(value, readers) is not None)
    return readers[first][0] is layer and widens_only_float16(readers)


def _may_repeat_a_place(layer: Layer, readers: Readers) -> bool:
    function = layer.descriptor_as(nn.ScatterNdDescriptor).function
    indices = layer.inputs[1]
    if function not in (nn.ScatterNdFunction.Add, nn.ScatterNdFunction.Update) or indices.rank < 2:
        return False
    count = indices.size // indices.shape[-1]
    return len(np.unique(indices.data.reshape(count, -1), axis=0)) < count if indices.is_constant else count > 1


LATER_FAULTS = (
    Fault(
        ALL_LAYERS,
        ACCELERATED,
        "from 25.02 on, fast math computes the whole file in float16 if all its dequantised constants are float16",
        _turns_the_file_to_float16,
    ),
    Fault(
        (nn.ScatterNdDescriptor,),
        ("CpuRef",),
        "where an index repeats, CpuRef's Add does not accumulate, and its Update throws",
        _may_repeat_a_place,
    ),
    Fault(
        (nn.ElementwiseBinaryDescriptor,),
        ("CpuAcc",),
        "later releases fuse an Add, a Mul and an Add by channel, and disconnect further readers of their results",
        _fuses_past_a_reader,
        Workaround.SWAP,
        # The fusion also reshapes shared constants, and makes infinities finite.
        precaution=lambda layer, _: _add_mul_add(layer),
    ),
    Fault(
        (nn.ElementwiseBinaryDescriptor,),
        EVERY_BACKEND,
        "from 24.05 on, a Maximum and then a Minimum with single numbers become a BoundedReLu, which fails on int32, "
        "misreads quantised bounds, and takes the first operand for the data",
        _becomes_wrong_clamp,
        Workaround.SEPARATE,
    ),
)
