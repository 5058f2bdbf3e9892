"""Calibration may never have seen a confident score, and a range that ends at what it saw would cap them all."""

from armnnc import network as nn
from armnnc.accuracy.account import Account
from armnnc.accuracy.readings import Scores
from armnnc.network import ActivationFunction, Layer, Trait, Value
from armnnc.quantizer.placement import function_of


def logits_behind(account: Account) -> tuple[set[Value], set[Layer]]:
    """The tensors that hold the logits of rare scores, and the layers whose results become such by other arithmetic."""
    logits, unknown = set[Value](), set[Layer]()
    # With each value: whether it lies before the Sigmoid, and whether anything but a move lies between.
    waiting = [(maker, each.are_logits, False) for _, each in account.of_kind(Scores) for maker in each.makers]
    seen = set(waiting)
    while waiting:
        value, is_before, is_changed = waiting.pop()
        if (layer := value.producer) is None:
            continue
        if is_before and not is_changed:
            logits.add(value)
        if Trait.MULTIPLIES in layer.traits:
            unknown.update([layer] if is_changed else [])
            continue
        squashes = function_of(layer) is ActivationFunction.Sigmoid or isinstance(
            layer.descriptor, nn.SoftmaxDescriptor
        )
        state = is_before or squashes, is_changed or (is_before and Trait.PLACES not in layer.traits)
        found = {(each, *state) for each in layer.inputs if each.data_type.is_float} - seen
        seen |= found
        waiting += found
    return logits, unknown
