"""What CpuAcc and GpuAcc accept, as found by asking Debian's Arm NN 23.08 for arm64."""

from typing import Any

from armnnc import network as nn
from armnnc.network import ActivationFunction, DataType, Layer, PaddingMode, PoolingAlgorithm, Quantization
from armnnc.reference.rules import CONVOLUTIONS, Rule, Rules, TypeTable, same_types, weights_of

_MOVES = (
    "Reshape Transpose Permute Concat Stack Splitter Slice StridedSlice Tile ChannelShuffle Gather GatherNd "
    "SpaceToDepth DepthToSpace SpaceToBatchNd BatchToSpaceNd ScatterNd Rank"
)
_ON_BOTH = {
    "fhqywib": f"{_MOVES} ElementwiseBinary.Add ElementwiseBinary.Sub ElementwiseBinary.Mul Cast",
    "fhqywi": "Pad",
    "fhqw": "Activation.Sigmoid Activation.TanH Activation.BoundedReLu Activation.HardSwish",
    "fhqi": "Reduce ArgMinMax",
    "fhq": "Pooling2d Pooling3d Mean Softmax BatchMatMul Resize FullyConnected ElementwiseUnary.Rsqrt Quantize "
    + CONVOLUTIONS,
    "fhi": "ElementwiseBinary.Div",
    "fh": "Activation ElementwiseUnary ElementwiseBinary.Power Pooling2d.L2 Floor LogSoftmax InstanceNormalization "
    "L2Normalization Normalization BatchNormalization Lstm UnidirectionalSequenceLstm",
    "qyw": "Dequantize",
    "q": "QLstm QuantizedLstm",
    "i": "Fill",
    "b": "LogicalBinary ElementwiseUnary.LogicalNot",
    "": "ElementwiseUnary.Ceil",
}
_BY_BACKEND = "ElementwiseBinary.Maximum ElementwiseBinary.Minimum ElementwiseBinary.SqDiff Prelu"
_RELUS = "Activation.ReLu Activation.LeakyReLu"
_TABULATED = "ElementwiseUnary.Exp ElementwiseUnary.Log ElementwiseUnary.Sin"

CPU_ACC_TYPES = TypeTable(
    _ON_BOTH,
    {
        "fhqi": f"{_BY_BACKEND} ElementwiseUnary.Abs ElementwiseUnary.Neg",
        "fhq": f"{_RELUS} {_TABULATED}",
        "fhqib": "Comparison",
    },
)
GPU_ACC_TYPES = TypeTable(
    _ON_BOTH, {"fhqwib": f"{_BY_BACKEND} Comparison", "fhqw": _RELUS, "fhi": "ElementwiseUnary.Neg"}
)

_FIXED_STEPS = {
    (ActivationFunction.Sigmoid, DataType.QAsymmU8): Quantization.per_tensor(1 / 256, 0),
    (ActivationFunction.Sigmoid, DataType.QAsymmS8): Quantization.per_tensor(1 / 256, -128),
    (ActivationFunction.Sigmoid, DataType.QSymmS16): Quantization.per_tensor(1 / 32768),
    (ActivationFunction.TanH, DataType.QAsymmU8): Quantization.per_tensor(1 / 128, 128),
    (ActivationFunction.TanH, DataType.QAsymmS8): Quantization.per_tensor(1 / 128, 0),
    (ActivationFunction.TanH, DataType.QSymmS16): Quantization.per_tensor(1 / 32768),
}
_CPU_ACC_CASTS = {
    DataType.Float32: {DataType.QAsymmU8, DataType.QAsymmS8, DataType.Signed32},
    DataType.Signed32: {DataType.QAsymmU8, DataType.QAsymmS8, DataType.Float32},
    DataType.QAsymmU8: {DataType.Float32, DataType.Signed32},
    DataType.QAsymmS8: {DataType.Float32, DataType.Signed32},
    DataType.Boolean: {DataType.Float32, DataType.Signed32},
}
_GPU_TAKES_FLOAT16 = [
    "Transpose",
    "Permute",
    "Splitter",
    "Slice",
    "StridedSlice",
    "Pad",
    "Tile",
    "Gather",
    "Softmax",
    "LogSoftmax",
    "InstanceNormalization",
    "BatchMatMul",
    "SpaceToDepth",
    "DepthToSpace",
    "SpaceToBatchNd",
    "BatchToSpaceNd",
]

_CUT = "cut the model before it with --cut-output, or list CpuRef as a second back end"
_FALL_BACK = "list CpuRef as a second back end"
_FLOAT16 = "a build and device with FP16 support may take it; otherwise convert a float32 model without --fp16"


def _has_fixed_steps(descriptor: Any, layer: Layer) -> bool:
    function = ActivationFunction.Sigmoid if descriptor.kind == "Softmax" else descriptor.function
    output = layer.output
    return _FIXED_STEPS.get((function, output.data_type), output.quantization) == output.quantization


def _uses_float16(layer: Layer) -> bool:
    return any(value.data_type is DataType.Float16 for value in layer.inputs + layer.outputs)


def _counts_quantized_padding(pool: nn.Pooling2dDescriptor, layer: Layer) -> bool:
    counts = pool.padding_method is nn.PaddingMethod.IgnoreValue and any(map(any, pool.pads))
    return counts and pool.pool_type is PoolingAlgorithm.Average and layer.output.data_type.is_quantized


def _shared_rules(types: TypeTable) -> list[Rule]:
    return [
        Rule("", "the layer must have an accelerated form", lambda d, _: types.types(d), _CUT),
        Rule(
            "",
            "the input must have a type that the accelerated layer takes",
            lambda d, layer: layer.inputs[0].data_type in types.types(d),
            f"quantise the model to 8 bits or leave it in float32, or {_FALL_BACK}",
        ),
        Rule(
            "Quantize",
            "the output must have 8 bits",
            lambda _, layer: layer.output.data_type is not DataType.QSymmS16,
            f"quantise the model to 8 bits, or {_FALL_BACK}",
        ),
        Rule(
            "Activation Softmax",
            "a quantised Sigmoid, TanH or Softmax must have TfLite's fixed output scale and offset",
            _has_fixed_steps,
            _FALL_BACK,
        ),
        Rule(
            "Transpose Permute Gather Softmax LogSoftmax Tile Slice StridedSlice Mean Reduce ArgMinMax Pad",
            "the rank must be 4 or less",
            lambda _, layer: max(layer.inputs[0].rank, layer.output.rank) <= 4,
            "convert the model with armnnc, which merges axes",
            limits_rank=True,
        ),
        Rule(
            "Convolution2d DepthwiseConvolution2d Convolution3d",
            "the bias must be constant",
            lambda _, layer: all(value.is_constant for value in layer.inputs[2:]),
            _FALL_BACK,
        ),
        Rule(
            f"FullyConnected {CONVOLUTIONS}",
            "per-tensor weights must have the input's type",
            lambda _, layer: (
                weights_of(layer)[0].is_per_axis or weights_of(layer)[0].data_type is layer.output.data_type
            ),
            _FALL_BACK,
        ),
        Rule(
            "Convolution3d",
            "there must be no dilation, and the layout must be NDHWC",
            lambda d, _: max(d.dilations) == 1 and d.data_layout is nn.DataLayout.NDHWC,
            _FALL_BACK,
        ),
        Rule("BatchMatMul", "the adjoint flags must be off", lambda d, _: not (d.adjoint_x or d.adjoint_y), _FALL_BACK),
        Rule(
            "BatchMatMul",
            "both inputs must have the same batch axes",
            lambda _, layer: layer.inputs[0].shape[:-2] == layer.inputs[1].shape[:-2],
            "convert the model with armnnc, which tiles them",
        ),
        Rule("Convolution2d", "the weights must be constant", lambda _, layer: layer.inputs[1].is_constant, _FALL_BACK),
        Rule("Concat Stack", "all inputs must have one type", lambda _, layer: same_types(layer.inputs), _FALL_BACK),
    ]


CPU_ACC_RULES = Rules(
    Rule("Cast", "Cast to or from Float16 needs FP16 support", lambda _, layer: not _uses_float16(layer), _FLOAT16),
    *_shared_rules(CPU_ACC_TYPES),
    Rule(
        "Cast",
        "the two types must be a pair that the accelerated Cast converts",
        lambda _, layer: layer.output.data_type in _CPU_ACC_CASTS.get(layer.inputs[0].data_type, ()),
        _FALL_BACK,
    ),
    Rule(
        "Pooling2d",
        "a quantised average must not count its padding",
        lambda d, layer: not _counts_quantized_padding(d, layer),
        _FALL_BACK,
    ),
)

GPU_ACC_RULES = Rules(
    Rule(
        "",
        "Float16 needs a device with cl_khr_fp16, which the OpenCL device behind these rules lacks",
        lambda d, layer: (
            not _uses_float16(layer)
            or d.kind in _GPU_TAKES_FLOAT16
            or (d.kind == "Cast" and layer.inputs[0].data_type is not DataType.Float16)
        ),
        _FLOAT16,
    ),
    *_shared_rules(GPU_ACC_TYPES),
    Rule(
        "Pad",
        "mirror padding must have rank 3 or less",
        lambda d, layer: d.padding_mode is PaddingMode.Constant or layer.output.rank <= 3,
        "convert the model with armnnc, which pads one axis at a time",
        limits_rank=True,
    ),
)
