"""Faults of CpuAcc and GpuAcc at the ends of the floats' range: zero, large numbers, the infinities and NaN."""

from math import pi
from typing import NamedTuple

import numpy as np

from armnnc import network as nn
from armnnc.network import ActivationFunction, BinaryOperation, Layer, Trait, UnaryOperation, Value
from armnnc.network.descriptors.layout import split_shape
from armnnc.network.descriptors.superseded import current_form
from armnnc.network.graph import Readers
from armnnc.network.intervals import bounds, is_bounded_above
from armnnc.network.phases import takes_long_phase
from armnnc.network.ranges import may_be_nan
from armnnc.target.fault import Fault, Workaround

_WINOGRAD_KERNELS = {shape for size in (3, 5, 7) for shape in ((size, size), (1, size), (size, 1))}
# With fewer input channels, the back ends choose another algorithm.
_WINOGRAD_CHANNELS = 8
_SMALLEST_NORMAL = float(np.finfo(np.float32).tiny)
_LOWEST_EXPONENT = -86
_MAX_FOLLOWED = 16


class Period(NamedTuple):
    """A number of few bits, so that its multiples are exact, that is very nearly an even number of turns."""

    length: float
    turns: int

    @property
    def excess(self) -> float:
        return float(np.float32(self.length - 2 * pi * self.turns))


# From 355/113 and 22/7.
PERIODS = (Period(710 * 256, 113 * 256), Period(88, 14))
# Up to here, the multiples of the first fit 24 bits.
LONGEST_PHASE = 2.0**33


def _is_linear(value: Value) -> bool:
    return value.made_by is not None and value.made_by.choice is ActivationFunction.Linear


def _may_floor_beyond_int32(layer: Layer, readers: Readers) -> bool:
    x = layer.inputs[0]
    if bounds(x).magnitude > 2**30:
        return x.data_type is nn.DataType.Float32 or may_be_nan(x)
    while Trait.MOVES_DATA in x.made_by_traits or _is_linear(x):
        x = x.operands[0]
    is_clamped = x.made_by is not None and x.made_by.choice is ActivationFunction.BoundedReLu
    return not is_clamped and may_be_nan(x)


def _may_meet_zero(layer: Layer, readers: Readers) -> bool:
    x = layer.inputs[0]
    if not x.data_type.is_float:
        return False
    if layer.descriptor.choice is UnaryOperation.Rsqrt:
        return bounds(x).low <= 0 or not is_bounded_above(x)
    return layer.descriptor.choice is UnaryOperation.Log and bounds(x).low <= 0


def _is_guarded(log: Layer, readers: Readers) -> bool:
    """As both workarounds leave it: its one reader joins it with a Linear, which carries the infinity."""
    match readers[log.output]:
        case [Layer() as reader]:
            joins = current_form(reader.descriptor).choice
            return (joins is BinaryOperation.Add or joins is BinaryOperation.Maximum) and any(
                _is_linear(other) and _carries(other.operands[0], log.inputs[0]) for other in reader.inputs
            )
    return False


def _carries(value: Value, x: Value) -> bool:
    """Whether the value is x, or a difference that begins with a root; x raises that, or its square, above zero."""
    roots = [each for each in value.operands if each.made_by and each.made_by.choice is UnaryOperation.Sqrt]
    return value is x or any(root in x.operands or root.operands[0] in x.operands for root in roots)


def _may_take_the_log_of_infinity(layer: Layer, readers: Readers) -> bool:
    x = layer.inputs[0]
    is_log = layer.descriptor.choice is UnaryOperation.Log and x.data_type.is_float
    return is_log and not is_bounded_above(x) and not _is_guarded(layer, readers)


def before_halving(x: Value) -> Value:
    """A cosine is made from the sine of half its angle."""
    return x.operands[0] if x.made_by == nn.ActivationDescriptor(ActivationFunction.Linear, 0.5) else x


def _may_lose_the_phase(layer: Layer, readers: Readers) -> bool:
    if layer.output.data_type is not nn.DataType.Float32 or not takes_long_phase(layer):
        return False
    correction = nn.ActivationDescriptor(ActivationFunction.Linear, PERIODS[-1].excess)
    return all(term.made_by != correction for term in before_halving(layer.inputs[0]).operands)


def has_floor(layer: Layer | None) -> bool:
    """Whether it adds, or takes the larger of, constants beside which a subnormal number vanishes."""
    if layer is None:
        return False
    match current_form(layer.descriptor):
        case nn.ActivationDescriptor(function=ActivationFunction.Linear | ActivationFunction.BoundedReLu, b=floor):
            return abs(floor) >= _SMALLEST_NORMAL
        case nn.ElementwiseBinaryDescriptor(operation=BinaryOperation.Add | BinaryOperation.Maximum):
            return any(each.is_constant and np.abs(each.data).min() >= _SMALLEST_NORMAL for each in layer.inputs)
    return False


def _keeps_small_numbers(layer: Layer) -> bool:
    """A square does not: it is 0 either way."""
    match current_form(layer.descriptor):
        case nn.ActivationDescriptor(function=function):
            is_kept = function in (ActivationFunction.Linear, ActivationFunction.ReLu, ActivationFunction.BoundedReLu)
        case nn.ElementwiseBinaryDescriptor():
            is_kept = layer.inputs[0] is not layer.inputs[1]
        case nn.MeanDescriptor() | nn.ReduceDescriptor() | nn.PreluDescriptor():
            is_kept = True
        case _:
            is_kept = Trait.PLACES in layer.traits
    return is_kept and not has_floor(layer)


def _reaches_log(x: Value, readers: Readers) -> bool:
    found = [x]
    for value in found:
        for reader in filter(None, readers[value]):
            if reader.descriptor.choice is UnaryOperation.Log:
                return True
            if len(found) < _MAX_FOLLOWED and _keeps_small_numbers(reader):
                found.append(reader.outputs[0])
    return False


def _is_sum_below_a_peak(exp: Layer, readers: Readers) -> bool:
    """As in LogSumExp, where one term is 1."""
    (x,) = exp.inputs
    is_lowered = x.made_by is not None and x.made_by.choice is BinaryOperation.Sub and x.operands[1].size < x.size
    return is_lowered and all(reader and Trait.REDUCES in reader.traits for reader in readers[exp.output])


def _may_vanish_before_a_log(layer: Layer, readers: Readers) -> bool:
    choice = layer.descriptor.choice
    is_softmax = isinstance(layer.descriptor, nn.SoftmaxDescriptor)
    is_share = is_softmax or choice is ActivationFunction.Sigmoid or choice is UnaryOperation.Exp
    if not (is_share and layer.output.data_type is nn.DataType.Float32 and _reaches_log(layer.output, readers)):
        return False
    low, high = bounds(layer.inputs[0])
    if isinstance(layer.descriptor, nn.SoftmaxDescriptor):
        return (low - high) * layer.descriptor.beta < _LOWEST_EXPONENT
    return low < _LOWEST_EXPONENT and not (choice is UnaryOperation.Exp and _is_sum_below_a_peak(layer, readers))


def _may_run_as_winograd(layer: Layer, readers: Readers) -> bool:
    conv, (x, weights, *_) = layer.descriptor, layer.inputs
    assert isinstance(conv, nn.Convolution2dDescriptor)
    if x.data_type is not nn.DataType.Float16 or max(*conv.strides, *conv.dilations) > 1:
        return False
    _, kernel, channels = split_shape(weights.info, conv.data_layout)
    return kernel in _WINOGRAD_KERNELS and channels >= _WINOGRAD_CHANNELS


FLOAT_FAULTS = (
    Fault(
        (nn.FloorDescriptor,),
        ("CpuAcc",),
        "CpuAcc rounds by way of int32, which saturates and has no NaN",
        _may_floor_beyond_int32,
        Workaround.GUARD,
    ),
    Fault(
        (nn.ElementwiseUnaryDescriptor,),
        ("CpuAcc",),
        "CpuAcc's Log is finite at and below 0, and its Rsqrt of 0 or of infinity is NaN",
        _may_meet_zero,
        Workaround.GUARD,
    ),
    Fault(
        (nn.ElementwiseUnaryDescriptor,),
        ("CpuAcc",),
        "CpuAcc's Log of infinity or of NaN is about 89",
        _may_take_the_log_of_infinity,
        Workaround.KEEP_INFINITY,
    ),
    Fault(
        (nn.SoftmaxDescriptor, nn.ActivationDescriptor, nn.ElementwiseUnaryDescriptor),
        ("CpuAcc", "GpuAcc"),
        "a Softmax, Sigmoid or Exp gives 0 for a result under 1e-38, and the Log after it minus infinity",
        _may_vanish_before_a_log,
        Workaround.SQUARE_OF_ROOT,
    ),
    Fault(
        (nn.ElementwiseUnaryDescriptor,),
        ("CpuAcc",),
        "CpuAcc's Sin is off by the spacing of the floats around its operand, which is 0.06 at a million",
        _may_lose_the_phase,
        Workaround.REDUCE_PHASE,
    ),
    Fault(
        (nn.ElementwiseBinaryDescriptor,),
        ("CpuRef", "CpuAcc"),
        "CpuAcc's Power is wrong at and below 0, and CpuRef aborts if it is infinite",
        lambda layer, _: layer.descriptor.choice is BinaryOperation.Power and layer.output.data_type.is_float,
        Workaround.GUARD,
    ),
    Fault(
        (nn.Convolution2dDescriptor,),
        ("CpuAcc", "GpuAcc"),
        "under fast math, a float16 kernel of 3, 5 or 7 takes Winograd's algorithm, which loses digits and overflows",
        _may_run_as_winograd,
        Workaround.OTHER_KERNEL_SHAPE,
    ),
)
