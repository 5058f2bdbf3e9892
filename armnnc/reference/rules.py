"""What CpuRef accepts. One sentence serves as rule, message and documentation."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from armnnc import network as nn
from armnnc.network import DataType, Descriptor, Layer
from armnnc.network.descriptors.superseded import current_form
from armnnc.reference.registry import KERNELS

_LETTERS = {
    "f": {DataType.Float32},
    "h": {DataType.Float16},
    "q": {DataType.QAsymmU8, DataType.QAsymmS8},
    "y": {DataType.QSymmS8},
    "w": {DataType.QSymmS16},
    "i": {DataType.Signed32},
    "b": {DataType.Boolean},
}
CONVOLUTIONS = "Convolution2d DepthwiseConvolution2d Convolution3d TransposeConvolution2d"


def variant(layer: Descriptor) -> str:
    """The kind with its function, such as Activation.ReLu."""
    fields = vars(layer)
    choice = fields.get("function", fields.get("operation", fields.get("pool_type")))
    return layer.kind if choice is None else f"{layer.kind}.{choice.name}"


class TypeTable:
    """The types of a layer's first input, by kind or variant.

    Letters: f Float32, h Float16, q the asymmetric 8-bit types, y QSymmS8, w QSymmS16, i Signed32, b Boolean.
    """

    def __init__(self, *tables: dict[str, str]) -> None:
        self._types = {
            kind: frozenset().union(*(_LETTERS[letter] for letter in letters))
            for kinds_by_letters in tables
            for letters, kinds in kinds_by_letters.items()
            for kind in kinds.split()
        }

    def types(self, layer: Descriptor) -> frozenset[DataType]:
        return self._types.get(variant(layer), self._types.get(layer.kind, frozenset()))


class Rule(NamedTuple):
    """`holds` takes the descriptor and the layer. No `kinds` means all."""

    kinds: str
    sentence: str
    holds: Callable[[Any, Layer], object]
    way_out: str = ""
    limits_rank: bool = False


class Rules:
    """A back end's rules, in the order in which they are worth telling."""

    def __init__(self, *rules: Rule) -> None:
        self.rules = rules
        self._by_kind: dict[str, list[Rule]] = {}

    def broken_by(self, layer: Layer) -> list[Rule]:
        descriptor = current_form(layer.descriptor)
        if (kind := descriptor.kind) not in self._by_kind:
            self._by_kind[kind] = [rule for rule in self.rules if not rule.kinds or kind in rule.kinds.split()]
        return [rule for rule in self._by_kind[kind] if not rule.holds(descriptor, layer)]


def weights_of(layer: Layer) -> tuple[nn.TensorInfo, nn.TensorInfo | None]:
    """The infos of a convolution's or dense layer's weights and bias."""
    return layer.inputs[1].info, layer.inputs[2].info if len(layer.inputs) > 2 else None


def same_types(values: Iterable[nn.Value]) -> bool:
    return len({value.data_type for value in values}) == 1


def _weights_fit(descriptor: Descriptor, layer: Layer) -> bool:
    given, (weights, bias) = layer.inputs[0].data_type, weights_of(layer)
    eight_bits = given.is_quantized and given.dtype.itemsize == 1
    symmetric = weights.data_type is DataType.QSymmS8 and descriptor.kind != "FullyConnected"
    fits = weights.data_type is given or (eight_bits and (symmetric or weights.data_type in _LETTERS["q"]))
    return fits and (bias is None or bias.data_type is (DataType.Signed32 if given.is_quantized else given))


def _scales_fit(descriptor: Descriptor, layer: Layer) -> bool:
    weights, bias = weights_of(layer)
    if not (weights.quantization and weights.is_per_axis):
        return not (bias and bias.is_per_axis)
    axis = {"Convolution2d": 0, "TransposeConvolution2d": 0, "DepthwiseConvolution2d": 3}.get(descriptor.kind)
    symmetric = weights.data_type is DataType.QSymmS8
    return symmetric and weights.quantization.axis == axis and (bias is None or bias.is_per_axis)


CPU_REF_TYPES = TypeTable(
    {
        "fhqwib": "Reshape Comparison",
        "fhqywib": "Cast Shape Rank",
        "fhqwi": "Slice ElementwiseBinary Concat Stack Gather Tile ReverseV2 Reduce ElementwiseUnary GatherNd "
        "ArgMinMax ScatterNd",
        "fhqw": "Transpose Permute StridedSlice Splitter Pad Mean Activation Softmax Prelu BatchMatMul Pooling2d "
        "Pooling3d Resize SpaceToDepth DepthToSpace SpaceToBatchNd BatchToSpaceNd ChannelShuffle L2Normalization "
        f"Normalization BatchNormalization FullyConnected DetectionPostProcess {CONVOLUTIONS}",
        "fhqyw": "Quantize",
        "hqyw": "Dequantize",
        "fh": "Floor LogSoftmax InstanceNormalization",
        "f": "Lstm UnidirectionalSequenceLstm",
        "q": "QLstm",
        "i": "Fill",
        "b": "LogicalBinary ElementwiseUnary.LogicalNot",
    }
)
_CHANGES_TYPE = "Cast Quantize Dequantize Comparison ArgMinMax Shape Rank Fill DetectionPostProcess QLstm".split()  # noqa: SIM905

CPU_REF_RULES = Rules(
    Rule("", "the layer must be one that CpuRef runs", lambda d, _: type(d) in KERNELS),
    Rule(
        "",
        "the input must have a type that the layer takes",
        lambda d, layer: type(d) not in KERNELS or layer.inputs[0].data_type in CPU_REF_TYPES.types(d),
    ),
    Rule(
        "",
        "the output must have the input's type",
        lambda d, layer: d.kind in _CHANGES_TYPE or same_types([layer.inputs[0], *layer.outputs]),
    ),
    Rule(
        "",
        "tensors must have rank 1 to 5 and at least one element",
        lambda d, layer: all(1 <= v.rank <= 5 and v.size for v in layer.inputs + layer.outputs * (d.kind != "Rank")),
        limits_rank=True,
    ),
    Rule(
        "",
        "a constant must not be Boolean or Signed64",
        lambda _, layer: (
            not any(
                value.is_constant and value.data_type in (DataType.Boolean, DataType.Signed64) for value in layer.inputs
            )
        ),
    ),
    Rule(
        "",
        "only weights and biases may be quantised per axis",
        lambda _, layer: not any(value.info.is_per_axis for value in (layer.inputs[0], *layer.outputs)),
    ),
    Rule(
        "",
        "a QAsymmU8 output must have a scale",
        lambda _, layer: (
            not any(
                v.data_type is DataType.QAsymmU8 and v.quantization and not any(v.quantization.scales)
                for v in layer.outputs
            )
        ),
    ),
    Rule(
        "Slice StridedSlice ReverseV2 Mean Reduce",
        "the rank must be 4 or less",
        lambda _, layer: layer.inputs[0].rank <= 4,
        limits_rank=True,
    ),
    Rule(
        "ElementwiseBinary Comparison LogicalBinary Prelu Concat Stack BatchMatMul",
        "all inputs must have one type",
        lambda _, layer: same_types(layer.inputs),
    ),
    Rule(
        "Comparison LogicalBinary BatchMatMul",
        "both inputs must have one rank",
        lambda _, layer: layer.inputs[0].rank == layer.inputs[1].rank,
    ),
    Rule(
        "Gather GatherNd ReverseV2",
        "indices must be Signed32",
        lambda _, layer: layer.inputs[1].data_type is DataType.Signed32,
    ),
    Rule(
        "Cast",
        "the output must not be Boolean or Signed64",
        lambda _, layer: layer.output.data_type not in (DataType.Boolean, DataType.Signed64),
    ),
    Rule("Quantize", "the output must be quantised", lambda _, layer: layer.output.data_type.is_quantized),
    Rule(
        "StridedSlice",
        "input and output must be quantised alike",
        lambda _, layer: layer.inputs[0].quantization == layer.output.quantization,
    ),
    Rule(f"FullyConnected {CONVOLUTIONS}", "weights and bias must have types that fit the input's", _weights_fit),
    Rule(
        f"FullyConnected {CONVOLUTIONS}",
        "per-axis weights must be QSymmS8 along a 2-D convolution's output channels, with a bias to match",
        _scales_fit,
    ),
)
