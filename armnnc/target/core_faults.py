"""Faults of Arm NN's loader, its optimiser and CpuRef. The reference pass reproduces or rejects those it can."""

from armnnc import network as nn
from armnnc.network import DataType, Descriptor, Layer, PaddingMode, Quantization
from armnnc.network.descriptors.layout import is_channels_first
from armnnc.network.descriptors.superseded import current_form
from armnnc.network.graph import Readers
from armnnc.network.ranges import may_be_infinite
from armnnc.platforms import EVERY_BACKEND
from armnnc.target.fault import Fault, Workaround

UINT8_SOFTMAX_QUANTIZATION = Quantization.per_tensor(1 / 256)


def _absorbs_padding(reader: Descriptor, pad: nn.PadDescriptor) -> bool:
    """A quantised average does so too: CpuRef and GpuAcc fold its Pad themselves."""
    if isinstance(reader, nn.Pooling2dDescriptor):
        excludes = reader.padding_method is nn.PaddingMethod.Exclude and any(map(any, reader.pads))
        if reader.pool_type is nn.PoolingAlgorithm.Max or excludes:
            return False
    elif not isinstance(reader, nn.Convolution2dDescriptor):
        return False
    return not any((*pad.pad_list[0], *pad.pad_list[1 if is_channels_first(reader.data_layout) else -1]))


def is_folded_as_zeros(layer: Layer, readers: Readers) -> bool:
    """Whether the optimiser turns this Pad into the padding of the one layer that reads it."""
    pad = layer.descriptor
    quantization = layer.outputs[0].quantization
    if not isinstance(pad, nn.PadDescriptor) or pad.pad_value != (quantization.offset if quantization else 0):
        return False
    match readers[layer.output]:
        case [Layer() as reader] if reader.inputs[0] is layer.output:
            return _absorbs_padding(reader.descriptor, pad)
    return False


def is_pointwise(layer: Layer) -> bool:
    """Whether it is an NHWC convolution with a 1x1 kernel and stride 1."""
    conv = layer.descriptor
    if type(conv) is not nn.Convolution2dDescriptor or is_channels_first(conv.data_layout):
        return False
    return layer.inputs[1].shape[1:3] == conv.strides == (1, 1)


def _mirrors(layer: Layer) -> bool:
    return isinstance(layer.descriptor, nn.PadDescriptor) and layer.descriptor.padding_mode is not PaddingMode.Constant


def pads_before(layer: Layer) -> list[nn.PadDescriptor]:
    """The nearest comes first. Once the optimiser has folded it in, it goes on to the next."""
    x = layer.inputs[0]
    pads = []
    while isinstance(x.made_by, nn.PadDescriptor):
        pads.append(x.made_by)
        x = x.operands[0]
    return pads


def _swallows_padding(layer: Layer, readers: Readers) -> bool:
    pool = layer.descriptor
    pads = pads_before(layer)
    if not (isinstance(pool, nn.Pooling2dDescriptor) and pads):
        return False
    axes = zip(pool.kernel, pool.pads, *(pad.pad_list[1:3] for pad in pads))
    return any(sum(side) >= size for size, *pairs in axes for side in zip(*pairs))


def _reads_shared_constant(layer: Layer, readers: Readers) -> bool:
    first = layer.inputs[0]
    is_rewritten = isinstance(layer.descriptor, nn.PermuteDescriptor) or first.data_type.is_quantized
    return is_rewritten and first.is_constant and len(readers[first]) > 1


def _leaves_a_gap_in_its_outputs(layer: Layer, readers: Readers) -> bool:
    used = [bool(readers[value]) for value in layer.outputs]
    all_whole = all(value.shape == layer.inputs[0].shape for value in layer.outputs)
    makes_copies = all_whole and isinstance(layer.descriptor, nn.SplitterDescriptor)
    return used != sorted(used, reverse=True) and not makes_copies


def _moves_out_of_order(layer: Layer, readers: Readers) -> bool:
    """The optimiser moves a Transpose up through activations, Floor, Add and Mul that have no other reader.

    At a tensor with other readers it may merge with its like, which can then run after the layers that need it.
    """
    x = layer.inputs[0]
    while len(readers[x]) == 1 and isinstance(x.made_by, nn.ActivationDescriptor | nn.FloorDescriptor):
        x = x.operands[0]
    if len(readers[x]) > 1:
        return x is not layer.inputs[0]
    operation = getattr(x.made_by and current_form(x.made_by), "operation", None)
    return operation is nn.BinaryOperation.Add or operation is nn.BinaryOperation.Mul


def _follows_other_padding(layer: Layer, readers: Readers) -> bool:
    conv = layer.descriptor
    pads = pads_before(layer)
    if not (isinstance(conv, nn.Convolution2dDescriptor) and pads):
        return False
    pad, *earlier = pads
    return bool(earlier or pad.pad_value) or any(map(any, (pad.pad_list[0], pad.pad_list[-1], *conv.pads)))


def _may_square_infinity(layer: Layer, readers: Readers) -> bool:
    is_float_square = layer.descriptor.choice is nn.BinaryOperation.SqDiff and layer.output.data_type.is_float
    return is_float_square and any(map(may_be_infinite, layer.inputs))


SHARED_CONSTANT = Fault(
    (nn.PermuteDescriptor, nn.DequantizeDescriptor),
    EVERY_BACKEND,
    "a constant that feeds it and another layer crashes Arm NN",
    _reads_shared_constant,
)
UNUSED_OUTPUT = Fault(
    (nn.SplitterDescriptor, nn.LstmDescriptor),
    EVERY_BACKEND,
    "an unused output before a used one shares its memory and corrupts it",
    _leaves_a_gap_in_its_outputs,
)
UINT8_SOFTMAX = Fault(
    (nn.SoftmaxDescriptor,),
    EVERY_BACKEND,
    "a QAsymmU8 result gets scale 1/256 and offset 0, whatever the file states",
    lambda layer, _: (
        layer.output.data_type is DataType.QAsymmU8 and layer.output.quantization != UINT8_SOFTMAX_QUANTIZATION
    ),
)
MIRROR_PAD_FOLDED = Fault(
    (nn.PadDescriptor,),
    EVERY_BACKEND,
    "mirror padding with a neutral pad value is folded into the next layer as zeros",
    lambda layer, readers: _mirrors(layer) and is_folded_as_zeros(layer, readers),
)
DEQUANTIZED_CONSTANT = Fault(
    (nn.DequantizeDescriptor,),
    EVERY_BACKEND,
    "a QAsymmU8 or QSymmS16 constant comes out as zeros",
    lambda layer, _: (
        layer.inputs[0].is_constant and layer.inputs[0].data_type in (DataType.QAsymmU8, DataType.QSymmS16)
    ),
)
RANK_5_PAD = Fault(
    (nn.PadDescriptor,),
    ("CpuRef",),
    "at rank 5, the result is all padding",
    lambda layer, _: layer.output.rank == 5 and not _mirrors(layer),
)
CORE_FAULTS = (
    SHARED_CONSTANT,
    UNUSED_OUTPUT,
    UINT8_SOFTMAX,
    MIRROR_PAD_FOLDED,
    DEQUANTIZED_CONSTANT,
    RANK_5_PAD,
    Fault(
        (nn.Pooling2dDescriptor,),
        EVERY_BACKEND,
        "Arm NN folds the Pad before it in, and then drops or zeroes windows of padding alone",
        _swallows_padding,
        Workaround.COPY_INPUT,
    ),
    Fault(
        (nn.ElementwiseBinaryDescriptor,),
        ("CpuRef",),
        "CpuRef aborts if a SqDiff is infinite",
        _may_square_infinity,
        Workaround.GUARD,
    ),
    Fault(
        (nn.Convolution2dDescriptor,),
        EVERY_BACKEND,
        "20.08 takes any Pad before it for zeros around the image, and drops the layer's own padding",
        _follows_other_padding,
        Workaround.COPY_INPUT,
        last_release="20.08",
    ),
    Fault(
        (nn.TransposeDescriptor,),
        EVERY_BACKEND,
        "20.08 moves it above an Add, a Mul or an activation, and can then give garbage",
        _moves_out_of_order,
        Workaround.SEPARATE,
        last_release="20.08",
    ),
)
