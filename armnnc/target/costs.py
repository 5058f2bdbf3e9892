"""What a layer costs on CpuAcc, to run and to load, in Arm instructions on one Cortex-A76 core.

The figures for running were measured on networks of one layer, and those for loading on whole models. They are for
choosing between forms, and are right to a third or so.
"""

from collections.abc import Mapping

from armnnc import network as nn
from armnnc.network import ActivationFunction, Layer, Network, Trait, Value
from armnnc.network.narrow import WidenedTensor
from armnnc.network.work import multiply_accumulates

PER_LAYER = 4000
# To copy a row in a Slice or a Gather, and in the Reshape of an input or into an output. Other Reshapes are removed.
PER_ROW, PER_RESHAPED_ROW = 115, 320
PER_FLOAT_PRODUCT, PER_FLOAT_PRODUCT_OF_ONE_ROW = 0.37, 0.66
PER_FLOAT_ELEMENT = 2.2
# For a Gather along the last axis.
PER_GATHERED_ELEMENT = 60
# A BatchMatMul rearranges its right factor in every inference.
PER_REARRANGED_WEIGHT = 0.86
# To quantise or dequantise an element.
PER_CONVERSION = 1.8
# In loading, for one look at one input of a layer.
PER_LOOK = 420

# To collect one row of a kernel's window.
_PER_KERNEL_ROW = 110
# Each pair is for float32 and for 8 bits.
_PER_PRODUCT_LAYER = (20_000, 30_000)
_PER_PRODUCT = (PER_FLOAT_PRODUCT, 0.11)
_PER_PRODUCT_OF_ONE_ROW = (PER_FLOAT_PRODUCT_OF_ONE_ROW, 0.22)
_PER_SMALL_DENSE_LAYER = 12_000
_PER_SUM = (1.5, 4)
_PER_DEPTHWISE_PRODUCT = (0.55, 0.62)
# Winograd's algorithm saves this share of a float 3x3 convolution of stride 1.
_WINOGRAD_SAVING = 0.5
_PER_ELEMENT = (PER_FLOAT_ELEMENT, 2.5)
# In 8 bits these are looked up in a table.
_PER_ELEMENT_OF_FUNCTION = {
    ActivationFunction.HardSwish: (3, 1),
    ActivationFunction.Sigmoid: (8, 1),
    ActivationFunction.TanH: (21, 1),
}
_PER_ELEMENT_OF_SOFTMAX = 11
_PER_COPIED_ELEMENT = 0.5
# In loading: for the libraries, for any layer, and for one with weights besides.
_TO_START, _PER_LOADED_LAYER, _PER_LOADED_PRODUCT_LAYER = 34_000_000, 140_000, 380_000
# To rearrange a weight in the first run. A quantised convolution copies each by itself.
_PER_LOADED_WEIGHT, _PER_WINOGRAD_WEIGHT, _PER_QUANTIZED_FILTER_WEIGHT = 6, 23, 88
_PER_WIDENED_WEIGHT = 5


def instructions(layer: Layer, *, in_8_bits: bool | None = None) -> float:
    """`in_8_bits` asks what the layer would cost in that form; by default its input's type says."""
    x = layer.inputs[0]
    descriptor = layer.descriptor
    if in_8_bits is None:
        in_8_bits = x.data_type.dtype.itemsize == 1
    form = 1 if in_8_bits else 0
    if Trait.PLACES in layer.traits:
        return _of_placing(layer)
    if Trait.MULTIPLIES in layer.traits:
        return _of_products(layer, form)
    elements = max(x.size, layer.outputs[0].size)
    match descriptor:
        case nn.QuantizeDescriptor() | nn.DequantizeDescriptor():
            return conversion_instructions(elements)
        case nn.SoftmaxDescriptor() | nn.LogSoftmaxDescriptor():
            return PER_LAYER + elements * _PER_ELEMENT_OF_SOFTMAX
        case nn.ActivationDescriptor(function=function):
            return PER_LAYER + elements * _PER_ELEMENT_OF_FUNCTION.get(function, _PER_ELEMENT)[form]
    return PER_LAYER + elements * _PER_ELEMENT[form]


def elementwise_instructions(elements: int) -> float:
    """Of a float Mul, an Add or the like."""
    return PER_LAYER + elements * _PER_ELEMENT[0]


def dense_instructions(rows: int, inputs: int, outputs: int) -> float:
    """Of a float layer. Its kernel makes 16 outputs at a time."""
    per_product = _PER_PRODUCT_OF_ONE_ROW[0] if rows == 1 else PER_FLOAT_PRODUCT
    return _PER_SMALL_DENSE_LAYER + rows * max(outputs, 16) * (inputs * per_product + _PER_SUM[0])


def conversion_instructions(elements: int) -> float:
    return PER_LAYER + elements * PER_CONVERSION


def copying(elements: int) -> float:
    """In one long row."""
    return PER_LAYER + elements * _PER_COPIED_ELEMENT


def convolution_per_pixel(filters: int, kernel_rows: int, terms: int, *, in_8_bits: bool) -> float:
    """For a kernel of more than one position, whose `terms` inputs are first collected into a row."""
    form = 1 if in_8_bits else 0
    return _PER_KERNEL_ROW * kernel_rows + filters * (terms * _PER_PRODUCT[form] + _PER_SUM[form])


def matrix_transpose(rows: int, columns: int) -> float:
    """It is vectorised in blocks of 4 by 4."""
    return PER_LAYER + rows * columns * (2 if min(rows, columns) >= 4 else 8)


def in_whole_blocks(rows: int) -> int:
    """The rows to give a matrix that is to be transposed.

    With any left over, the last of several threads does most of the matrix again, at 8 instructions an element.
    """
    return -(-rows // 8) * 8


def depths(network: Network) -> dict[Value, int]:
    """The layers on the longest way to each computed value."""
    found: dict[Value, int] = {}
    for layer in network.layers:
        found.update(dict.fromkeys(layer.outputs, 1 + max(found.get(value, 0) for value in layer.inputs)))
    return found


def waiting(layer: Layer, depths: Mapping[Value, int]) -> float:
    """What a layer adds to loading by having inputs of unequal depth.

    Arm NN walks the graph with a queue. A layer enters it once for each input that is done, a constant at the very
    start, and goes round until the last is. Each time round, all its inputs are looked at.
    """
    arrivals = [depths.get(value, 0) for value in layer.inputs]
    rounds = max(arrivals) * len(arrivals) - sum(arrivals)
    return rounds * len(arrivals) * PER_LOOK


def loading(network: Network) -> float:
    """All that the first answer takes beyond a later one."""
    found = depths(network)
    return _TO_START + sum(_of_preparing(layer) + waiting(layer, found) for layer in network.layers)


def _of_preparing(layer: Layer) -> float:
    if Trait.WEIGHTED not in layer.traits:
        return _PER_LOADED_LAYER
    weights = layer.inputs[1]
    per_weight = _PER_LOADED_WEIGHT
    if type(layer.descriptor) is nn.Convolution2dDescriptor and weights.quantization:
        per_weight = _PER_QUANTIZED_FILTER_WEIGHT
    elif _suits_winograd(layer):
        per_weight = _PER_WINOGRAD_WEIGHT
    if isinstance(weights.constant, WidenedTensor):
        per_weight += _PER_WIDENED_WEIGHT
    return _PER_LOADED_LAYER + _PER_LOADED_PRODUCT_LAYER + weights.size * per_weight


def _suits_winograd(layer: Layer) -> bool:
    conv = layer.descriptor
    is_plain = type(conv) is nn.Convolution2dDescriptor and max(*conv.strides, *conv.dilations) == 1
    return is_plain and layer.inputs[1].shape[1:3] == (3, 3)


def _of_products(layer: Layer, form: int) -> float:
    descriptor = layer.descriptor
    output = layer.outputs[0]
    products = multiply_accumulates(layer)
    if isinstance(descriptor, nn.DepthwiseConvolution2dDescriptor):
        return 3 * PER_LAYER + products * _PER_DEPTHWISE_PRODUCT[form]
    is_one_row = Trait.WEIGHTED in layer.traits and output.size == output.shape[-1]
    total = products * (_PER_PRODUCT_OF_ONE_ROW if is_one_row else _PER_PRODUCT)[form] + output.size * _PER_SUM[form]
    if isinstance(descriptor, nn.Convolution2dDescriptor) and (kernel := layer.inputs[1].shape[1:3]) != (1, 1):
        if not form and _suits_winograd(layer):
            total *= 1 - _WINOGRAD_SAVING
        else:
            total += output.size / output.shape[-1] * kernel[0] * _PER_KERNEL_ROW
    return _PER_PRODUCT_LAYER[form] + total


def _of_placing(layer: Layer) -> float:
    size = layer.output.size
    descriptor = layer.descriptor
    rows = size / (layer.output.shape or (1,))[-1]
    match descriptor:
        case nn.ReshapeDescriptor():
            return 0
        case nn.TransposeDescriptor():
            return matrix_transpose(*layer.output.shape) if layer.output.rank == 2 else PER_LAYER + size * 13
        case nn.StridedSliceDescriptor() if descriptor.stride[-1] != 1:
            return PER_LAYER + size * 30
        case nn.GatherDescriptor() if descriptor.axis == layer.inputs[0].rank - 1:
            return PER_LAYER + size * PER_GATHERED_ELEMENT
        case nn.TileDescriptor():
            return PER_LAYER + rows * 400
        case nn.PadDescriptor():
            return PER_LAYER + rows * 300
        case nn.ConcatDescriptor():
            return PER_LAYER * len(layer.inputs) + rows * 45
    return PER_LAYER + rows * PER_ROW
