"""Gives a file with float16 constants one of 8 bits, without which later releases compute all of it in float16."""

import numpy as np

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F32
from armnnc.network import ConstTensor, DataType, Layer, Network, Quantization, Value
from armnnc.network.narrow import WidenedTensor
from armnnc.passes.rewriter import Rewriter
from armnnc.passes.tune.narrow_weights import can_be_read_widened
from armnnc.target.later_faults import widens_only_float16


def is_narrowed_by_fast_math(draft: Draft) -> bool:
    return widens_only_float16(draft.network.readers())


def is_safe_from_fast_math(draft: Draft) -> bool:
    return not is_narrowed_by_fast_math(draft)


def _in_8_bits(value: Value) -> Value:
    """Of a constant whose numbers are 0, or of one magnitude."""
    steps = Quantization.per_tensor(np.abs(value.data).max() or 1)
    narrow = ConstTensor(value.info.with_type(DataType.QAsymmS8, steps), np.sign(value.data).astype(np.int8))
    return Value(value.info, constant=WidenedTensor(narrow))


def _has_one_magnitude(value: Value) -> bool:
    magnitudes = np.abs(value.data)
    peak = magnitudes.max()
    return bool(np.isfinite(peak) and ((magnitudes == 0) | (magnitudes == peak)).all())


def _exact_constant(draft: Draft) -> Value | None:
    """One that 8 bits hold, such as an epsilon, and that no workaround will replace."""
    readers = draft.network.readers()
    replaced = draft.target.workarounds(draft.network)
    for value in sorted(draft.network.constants(), key=lambda each: each.size):
        is_plain = value.data_type is F32 and not isinstance(value.constant, WidenedTensor)
        stays = all(layer not in replaced for layer in readers[value])
        if is_plain and stays and can_be_read_widened(value, readers) and _has_one_magnitude(value):
            return value
    return None


def _cheapest_to_copy(network: Network) -> Value:
    """A layer before an activation would lose their fusion."""
    readers = network.readers()

    def cost(value: Value) -> tuple[bool, int]:
        is_fused = any(each and isinstance(each.descriptor, nn.ActivationDescriptor) for each in readers[value])
        return is_fused, value.size

    floats = (value for value in readers if value.data_type is F32)
    return min((value for value in floats if not value.is_constant or readers[value] == [None]), key=cost)


class AddEightBitConstant(Rewriter):
    """It costs nothing if the file has a constant to spare. Otherwise the smallest tensor is multiplied by 1."""

    def __init__(self, old: Draft, work: object) -> None:
        super().__init__(old, work)
        self._copied = None
        if constant := _exact_constant(old):
            self.new[constant] = _in_8_bits(constant)
        else:
            self._copied = _cheapest_to_copy(old.network)

    def operand(self, layer: Layer | None, value: Value) -> Value:
        new = super().operand(layer, value)
        return self.b.remember("copy", lambda: self._times_one(new)) if value is self._copied else new

    def _times_one(self, x: Value) -> Value:
        """The constant comes first, since Arm NN flags the first operand as constant."""
        one = _in_8_bits(self.b.full((1,) * x.rank, 1))
        return self.b.append(nn.ElementwiseBinaryDescriptor(nn.BinaryOperation.Mul), [one, x], [x.info])[0]
