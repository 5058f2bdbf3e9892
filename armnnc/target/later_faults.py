"""Faults of releases after 23.08, as read in their source. A file for any target may meet them."""

from armnnc import network as nn
from armnnc.network import BinaryOperation, Layer, Value
from armnnc.network.descriptors.superseded import current_form
from armnnc.network.graph import Readers
from armnnc.platforms import EVERY_BACKEND
from armnnc.target.fault import Fault, Workaround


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


LATER_FAULTS = (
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
