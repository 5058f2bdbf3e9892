"""Faults of CpuAcc and GpuAcc at the ends of the floats' range: zero, large numbers, the infinities and NaN."""

from armnnc import network as nn
from armnnc.network import ActivationFunction, BinaryOperation, Layer, Trait, UnaryOperation, Value
from armnnc.network.descriptors.layout import split_shape
from armnnc.network.descriptors.superseded import current_form
from armnnc.network.graph import Readers
from armnnc.network.intervals import bounds, is_bounded_above
from armnnc.network.ranges import may_be_nan
from armnnc.target.fault import Fault, Workaround

_WINOGRAD_KERNELS = {shape for size in (3, 5, 7) for shape in ((size, size), (1, size), (size, 1))}
# With fewer input channels, the back ends choose another algorithm.
_WINOGRAD_CHANNELS = 8


def _is_linear(value: Value) -> bool:
    return value.made_by is not None and value.made_by.choice is ActivationFunction.Linear


def _may_floor_beyond_int32(layer: Layer, readers: Readers) -> bool:
    x = layer.inputs[0]
    while Trait.MOVES_DATA in x.made_by_traits or _is_linear(x):
        x = x.operands[0]
    clamp = x.made_by
    if isinstance(clamp, nn.ActivationDescriptor) and clamp.function is ActivationFunction.BoundedReLu:
        return max(clamp.a, -clamp.b) > 2**30
    return may_be_nan(x)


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
    """Whether the value is x, or the difference that begins with the root of what x raises above zero."""
    roots = [each.operands[0] for each in value.operands if each.made_by and each.made_by.choice is UnaryOperation.Sqrt]
    return value is x or any(root in x.operands for root in roots)


def _may_take_the_log_of_infinity(layer: Layer, readers: Readers) -> bool:
    x = layer.inputs[0]
    is_log = layer.descriptor.choice is UnaryOperation.Log and x.data_type.is_float
    return is_log and not is_bounded_above(x) and not _is_guarded(layer, readers)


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
