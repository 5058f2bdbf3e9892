"""Faults of CpuAcc and GpuAcc."""

from collections.abc import Sequence
from math import exp, prod

from armnnc import network as nn
from armnnc.network import Descriptor, Layer, Value
from armnnc.network.descriptors.superseded import current_form
from armnnc.network.graph import Readers
from armnnc.target.accumulators import may_overflow
from armnnc.target.core_faults import is_folded_as_zeros, is_pointwise
from armnnc.target.fault import Fault, Workaround
from armnnc.target.rules import WEIGHTED_LAYERS

_CLAMPS = (nn.ActivationFunction.ReLu, nn.ActivationFunction.BoundedReLu)
# CpuAcc lets none of these write into a part of another tensor along its last two axes.
_NEED_OWN_MEMORY = (
    nn.ArgMinMaxDescriptor, nn.Convolution2dDescriptor, nn.DepthToSpaceDescriptor, nn.DequantizeDescriptor,
    nn.FullyConnectedDescriptor, nn.GatherDescriptor, nn.MeanDescriptor, nn.Pooling2dDescriptor,
    nn.QuantizeDescriptor, nn.TransposeConvolution2dDescriptor,
)  # fmt: skip


def _writer_of(value: Value, readers: Readers) -> Descriptor | None:
    """The layer that writes the value, once CpuAcc has fused clamps into convolutions."""
    if isinstance(value.made_by, nn.ActivationDescriptor) and value.made_by.function in _CLAMPS:
        before = value.operands[0]
        if (
            isinstance(before.made_by, nn.Convolution2dDescriptor)
            and len(readers[before]) == 1
            and before.info == value.info
        ):
            return before.made_by
    return value.made_by


def _concat_axis(layer: Layer) -> int:
    return layer.descriptor_as(nn.ConcatDescriptor).concat_axis


def _has_gaps(layer: Layer) -> bool:
    """Whether an input's share of a Concat's output is not one block of memory."""
    return prod(layer.output.shape[: _concat_axis(layer)]) > 1


def _may_be_written_in_place(layer: Layer, readers: Readers) -> bool:
    """If one input must be copied, all are."""
    computed = all(value.producer and value.quantization == layer.output.quantization for value in layer.inputs)
    return computed and not layer.descriptor_as(nn.ConcatDescriptor).copy_inputs


def _may_be_written_with_gaps(layer: Layer, readers: Readers) -> bool:
    """Which layers write the inputs, and who else reads them, changes as Arm NN optimises."""
    return _has_gaps(layer) and _may_be_written_in_place(layer, readers)


def _is_written_in_place(layer: Layer, readers: Readers) -> bool:
    own = (len(readers[value]) == 1 and not isinstance(value.made_by, nn.SplitterDescriptor) for value in layer.inputs)
    return _may_be_written_in_place(layer, readers) and all(own)


def _is_on_the_last_two_axes(layer: Layer) -> bool:
    return _concat_axis(layer) >= layer.output.rank - 2


def _cpu_writes_with_gaps(layer: Layer, readers: Readers) -> bool:
    writers = [_writer_of(value, readers) for value in layer.inputs]
    if any(isinstance(writer, nn.ReshapeDescriptor) for writer in writers):
        return False  # CpuAcc removes the Reshape, and then copies
    if (
        layer.output.rank >= 3
        and _is_on_the_last_two_axes(layer)
        and any(isinstance(writer, _NEED_OWN_MEMORY) for writer in writers)
    ):
        return False
    return _has_gaps(layer) and _is_written_in_place(layer, readers)


def _gpu_writes_with_gaps(layer: Layer, readers: Readers) -> bool:
    return _has_gaps(layer) and not _is_on_the_last_two_axes(layer) and _is_written_in_place(layer, readers)


def _requantizes_int8_rows(layer: Layer, readers: Readers) -> bool:
    output = layer.output
    is_on_rows = output.data_type is nn.DataType.QAsymmS8 and _concat_axis(layer) == output.rank - 2
    return is_on_rows and any(value.quantization != output.quantization for value in layer.inputs)


def _flattens_an_image(layer: Layer, readers: Readers) -> bool:
    x = layer.inputs[0]
    is_nhwc = getattr(x.made_by, "data_layout", None) is nn.DataLayout.NHWC
    return x.rank == 4 and is_nhwc and x.shape[3] > 1 and x.shape[1] * x.shape[2] > 1


def _clips_differences(layer: Layer, readers: Readers) -> bool:
    """Along the last axis, scalar code takes rows of under 16. The clipped terms must add up to a quarter step."""
    softmax = layer.descriptor_as(nn.SoftmaxDescriptor)
    x = layer.inputs[0]
    is_scalar_code = softmax.axis in (-1, x.rank - 1) and x.shape[-1] < 16
    if x.data_type is not nn.DataType.QAsymmS8 or not x.quantization or is_scalar_code:
        return False
    return x.shape[softmax.axis] * exp(-127 * x.quantization.scale * max(softmax.beta, 0)) > 0.25 / 256


def _truncates(layer: Layer, readers: Readers) -> bool:
    """Add, Sub and Mul have kernels of their own."""
    descriptor = current_form(layer.descriptor)
    output = layer.output
    shares_the_kernel = nn.Trait.COMPARES in descriptor.traits or descriptor.choice in (None, nn.BinaryOperation.SqDiff)
    return shares_the_kernel and output.data_type is nn.DataType.QAsymmS8 and output.shape[-1] >= 16


def _drops_a_zero_point(layer: Layer, readers: Readers) -> bool:
    x = layer.inputs[0]
    if x.data_type is not nn.DataType.QSymmS16 or not (x.quantization and x.quantization.offset):
        return False
    return x.made_by != nn.PadDescriptor(((0, 1),), 0)  # which is the workaround


def _absorbs_a_pad(layer: Layer, readers: Readers) -> bool:
    pad = layer.inputs[0].producer
    return pad is not None and is_pointwise(layer) and is_folded_as_zeros(pad, readers)


def _reads_past_the_end(layer: Layer, pads: Sequence[tuple[int, int]] = ()) -> bool:
    """Without padding at the top or left, the kernel for 1x1 depthwise weights does not check its bounds."""
    conv = layer.descriptor_as(nn.DepthwiseConvolution2dDescriptor)
    before, after = zip(*conv.pads, *pads)
    return layer.inputs[1].shape[1:3] == (1, 1) and any(after) and not any(before)


def _reads_past_an_absorbed_pad(layer: Layer, readers: Readers) -> bool:
    pad = layer.inputs[0].producer
    if pad is None or not is_folded_as_zeros(pad, readers):
        return False
    return _reads_past_the_end(layer, pad.descriptor_as(nn.PadDescriptor).pad_list)


def _is_fused_as_a_clamp(layer: Layer, readers: Readers) -> bool:
    """Arm NN fuses any activation that keeps its input's scale, but the quantised depthwise kernels only clamp."""
    x = layer.inputs[0]
    is_fused = isinstance(x.made_by, nn.DepthwiseConvolution2dDescriptor) and len(readers[x]) == 1
    keeps_the_scale = x.data_type.is_quantized and x.info == layer.output.info
    return is_fused and keeps_the_scale and layer.descriptor.choice not in _CLAMPS


def _rounds_between_axes(layer: Layer, readers: Readers) -> bool:
    assert isinstance(layer.descriptor, nn.MeanDescriptor | nn.ReduceDescriptor)
    return layer.output.data_type.is_quantized and len(layer.descriptor.axis) > 1


def _accumulates_between_axes(layer: Layer, readers: Readers) -> bool:
    return nn.Trait.SELECTS not in layer.traits and _rounds_between_axes(layer, readers)


def _misreads_a_negative_zero_point(layer: Layer, readers: Readers) -> bool:
    reduction = layer.descriptor_as(nn.ReduceDescriptor)
    x = layer.inputs[0]
    is_across_rows = reduction.operation is nn.ReduceOperation.Sum and reduction.axis != (x.rank - 1,)
    return is_across_rows and x.quantization is not None and x.quantization.offset < 0


def _become_one_tensor(x: Value, y: Value) -> bool:
    """Arm NN merges equal Reshapes, Transposes and Permutes of one tensor."""
    is_merged = isinstance(x.made_by, nn.ReshapeDescriptor | nn.TransposeDescriptor | nn.PermuteDescriptor)
    return x is y or (is_merged and x.made_by == y.made_by and _become_one_tensor(x.operands[0], y.operands[0]))


def _multiplies_a_batch_by_itself(layer: Layer, readers: Readers) -> bool:
    """The kernel gives its two inputs different shapes while it runs, and one tensor can hold only the second."""
    return prod(layer.output.shape[:-2]) > 1 and _become_one_tensor(*layer.inputs)


DEVICE_FAULTS = (
    Fault(
        (nn.PreluDescriptor, nn.ElementwiseBinaryDescriptor),
        ("CpuAcc",),
        "on int8, CpuAcc's PReLU, Maximum, Minimum and SqDiff truncate, so their results are biased by up to a step",
        _truncates,
        Workaround.UNSIGNED,
    ),
    Fault(
        (nn.DequantizeDescriptor,),
        ("CpuAcc", "GpuAcc"),
        "the zero point of a 16-bit tensor is ignored",
        _drops_a_zero_point,
        Workaround.MEASURE_ZERO,
    ),
    Fault(
        (nn.ConcatDescriptor,),
        ("CpuAcc",),
        "CpuAcc has the layers before it write straight into it, and elementwise ones ignore the gaps",
        _cpu_writes_with_gaps,
        Workaround.COPY_PARTS,
        precaution=_may_be_written_with_gaps,
    ),
    Fault(
        (nn.ConcatDescriptor,),
        ("GpuAcc",),
        "GpuAcc has the layers before it write straight into it, and they ignore the gaps between batch entries",
        _gpu_writes_with_gaps,
        Workaround.COPY_PARTS,
        precaution=_may_be_written_with_gaps,
    ),
    Fault(
        (nn.ConcatDescriptor,),
        ("GpuAcc",),
        "on the second axis from the end, GpuAcc requantises int8 inputs as if they were unsigned",
        _requantizes_int8_rows,
        Workaround.REQUANTIZE_PARTS,
    ),
    Fault(
        (nn.FullyConnectedDescriptor,),
        ("CpuAcc", "GpuAcc"),
        "straight after an NHWC layer, its weights are reordered as if for NCHW",
        _flattens_an_image,
    ),
    Fault(
        (nn.BatchMatMulDescriptor,),
        ("CpuAcc",),
        "if one tensor is both of its inputs, CpuAcc gets every matrix after the first wrong",
        _multiplies_a_batch_by_itself,
        Workaround.COPY_INPUT,
    ),
    Fault(
        (nn.SoftmaxDescriptor,),
        ("CpuAcc",),
        "on int8, CpuAcc clips an element's distance from the largest to 127 steps",
        _clips_differences,
        Workaround.UNSIGNED,
    ),
    Fault(
        WEIGHTED_LAYERS,
        ("CpuAcc", "GpuAcc"),
        "its bias and weights can overflow the int32 sum, which then wraps round",
        lambda layer, _: may_overflow(layer),
        Workaround.RESCALE,
    ),
    Fault(
        (nn.Convolution2dDescriptor,),
        ("CpuAcc",),
        "Arm NN folds the Pad before it in, and CpuAcc then declines a 1x1 kernel of stride 1",
        _absorbs_a_pad,
        Workaround.COPY_INPUT,
    ),
    Fault(
        (nn.DepthwiseConvolution2dDescriptor,),
        ("GpuAcc",),
        "with a 1x1 kernel, GpuAcc reads past the image if only the right or the bottom is padded",
        lambda layer, _: _reads_past_the_end(layer),
        Workaround.PAD_APART,
    ),
    Fault(
        (nn.DepthwiseConvolution2dDescriptor,),
        ("GpuAcc",),
        "Arm NN folds the Pad before it in, and with a 1x1 kernel GpuAcc then reads past the image",
        _reads_past_an_absorbed_pad,
        Workaround.COPY_INPUT,
    ),
    Fault(
        (nn.ActivationDescriptor,),
        ("CpuAcc", "GpuAcc"),
        "it is fused into the quantised depthwise layer before it, where CpuAcc also clamps and GpuAcc fails to load",
        _is_fused_as_a_clamp,
        Workaround.SEPARATE,
    ),
    Fault(
        (nn.MeanDescriptor,),
        ("CpuAcc",),
        "CpuAcc rounds and saturates a quantised mean after each axis",
        _rounds_between_axes,
        Workaround.MERGE_AXES,
    ),
    Fault(
        (nn.ReduceDescriptor,),
        ("CpuAcc", "GpuAcc"),
        "a quantised sum, product or mean is rounded and saturated after each axis",
        _accumulates_between_axes,
    ),
    Fault(
        (nn.ReduceDescriptor,),
        ("CpuAcc",),
        "with a negative zero point, CpuAcc gets a sum wrong unless it is along the last axis",
        _misreads_a_negative_zero_point,
    ),
)
