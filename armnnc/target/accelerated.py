"""What CpuAcc and GpuAcc accept, as found by asking Debian's Arm NN 23.08 for arm64."""

from math import isfinite
from typing import Any

from armnnc import network as nn
from armnnc.network import ActivationFunction, DataType, Layer, PaddingMode, PoolingAlgorithm
from armnnc.network.descriptors.layout import split_shape
from armnnc.target.core_faults import is_pointwise
from armnnc.target.fault import Workaround
from armnnc.target.fixed_scales import fixed_quantization
from armnnc.target.rules import (
    ALL_LAYERS,
    ASYMMETRIC_8,
    BOOLEAN,
    EVERY_TYPE,
    FLOATS,
    INT16,
    INT32,
    SYMMETRIC_8,
    WEIGHTED_LAYERS,
    Backend,
    Rule,
    TypeTable,
    same_types,
)

_TYPES_ON_BOTH: TypeTable = {
    EVERY_TYPE: (
        nn.ReshapeDescriptor, nn.TransposeDescriptor, nn.PermuteDescriptor, nn.ConcatDescriptor, nn.StackDescriptor,
        nn.SplitterDescriptor, nn.SliceDescriptor, nn.StridedSliceDescriptor, nn.TileDescriptor,
        nn.ChannelShuffleDescriptor, nn.GatherDescriptor, nn.GatherNdDescriptor, nn.SpaceToDepthDescriptor,
        nn.DepthToSpaceDescriptor, nn.SpaceToBatchNdDescriptor, nn.BatchToSpaceNdDescriptor,
        nn.RankDescriptor, nn.CastDescriptor, nn.BinaryOperation.Add, nn.BinaryOperation.Sub, nn.BinaryOperation.Mul,
    ),
    FLOATS | ASYMMETRIC_8 | SYMMETRIC_8 | INT16 | INT32: (nn.PadDescriptor,),
    FLOATS | ASYMMETRIC_8 | INT16: (
        nn.ActivationFunction.Sigmoid, nn.ActivationFunction.TanH, nn.ActivationFunction.BoundedReLu,
        nn.ActivationFunction.HardSwish,
    ),
    FLOATS | ASYMMETRIC_8 | INT32: (nn.ReduceDescriptor, nn.ArgMinMaxDescriptor),
    FLOATS | ASYMMETRIC_8: (
        nn.Pooling2dDescriptor, nn.Pooling3dDescriptor, nn.MeanDescriptor, nn.SoftmaxDescriptor,
        nn.BatchMatMulDescriptor, nn.ResizeDescriptor, nn.UnaryOperation.Rsqrt, nn.QuantizeDescriptor, *WEIGHTED_LAYERS,
    ),
    FLOATS | INT32: (nn.BinaryOperation.Div,),
    FLOATS: (
        nn.ActivationDescriptor, nn.ElementwiseUnaryDescriptor, nn.BinaryOperation.Power, nn.PoolingAlgorithm.L2,
        nn.FloorDescriptor, nn.LogSoftmaxDescriptor, nn.InstanceNormalizationDescriptor, nn.L2NormalizationDescriptor,
        nn.NormalizationDescriptor, nn.BatchNormalizationDescriptor, nn.LstmDescriptor,
        nn.UnidirectionalSequenceLstmDescriptor,
    ),
    ASYMMETRIC_8 | SYMMETRIC_8 | INT16: (nn.DequantizeDescriptor,),
    ASYMMETRIC_8: (nn.QLstmDescriptor, nn.QuantizedLstmDescriptor),
    INT32: (nn.FillDescriptor,),
    BOOLEAN: (nn.LogicalBinaryDescriptor, nn.UnaryOperation.LogicalNot),
    frozenset(): (nn.UnaryOperation.Ceil,),
}  # fmt: skip
_TYPES_ON_CPU: TypeTable = {
    FLOATS | ASYMMETRIC_8 | INT32: (
        nn.BinaryOperation.Maximum, nn.BinaryOperation.Minimum, nn.BinaryOperation.SqDiff, nn.PreluDescriptor,
        nn.UnaryOperation.Abs, nn.UnaryOperation.Neg,
    ),
    FLOATS | ASYMMETRIC_8: (
        nn.ActivationFunction.ReLu, nn.ActivationFunction.LeakyReLu, nn.UnaryOperation.Exp, nn.UnaryOperation.Log,
        nn.UnaryOperation.Sin,
    ),
    FLOATS | ASYMMETRIC_8 | INT32 | BOOLEAN: (nn.ComparisonDescriptor,),
}  # fmt: skip
_TYPES_ON_GPU: TypeTable = {
    EVERY_TYPE: (nn.ScatterNdDescriptor,),
    FLOATS | ASYMMETRIC_8 | INT16 | INT32 | BOOLEAN: (
        nn.BinaryOperation.Maximum, nn.BinaryOperation.Minimum, nn.BinaryOperation.SqDiff, nn.PreluDescriptor,
        nn.ComparisonDescriptor,
    ),
    FLOATS | ASYMMETRIC_8 | INT16: (nn.ActivationFunction.ReLu, nn.ActivationFunction.LeakyReLu),
    FLOATS | INT32: (nn.UnaryOperation.Neg,),
}  # fmt: skip

_CPU_ACC_CASTS = {
    DataType.Float16: {DataType.QAsymmU8, DataType.QAsymmS8, DataType.Signed32, DataType.Float32},
    DataType.Float32: {DataType.QAsymmU8, DataType.QAsymmS8, DataType.Signed32, DataType.Float16},
    DataType.Signed32: {DataType.QAsymmU8, DataType.QAsymmS8, DataType.Float32},
    DataType.QAsymmU8: {DataType.Float32, DataType.Signed32},
    DataType.QAsymmS8: {DataType.Float32, DataType.Signed32},
    DataType.Boolean: {DataType.Float32, DataType.Signed32},
}

_CUT = "cut the model before it with --cut-output, or list CpuRef as a second back end"
_CONVERT_AGAIN = "convert the source again with this release of armnnc"
_FALL_BACK = "list CpuRef as a second back end"


def _has_fixed_quantization(descriptor: Any, layer: Layer) -> bool:
    function = ActivationFunction.Sigmoid if isinstance(descriptor, nn.SoftmaxDescriptor) else descriptor.function
    output = layer.output
    return fixed_quantization(function, output.data_type) in (None, output.quantization)


def _counts_quantized_padding(pool: nn.Pooling2dDescriptor | nn.Pooling3dDescriptor, layer: Layer) -> bool:
    """In three dimensions, the setting is refused even where there is no padding."""
    is_padded = isinstance(pool, nn.Pooling3dDescriptor) or any(map(any, pool.pads))
    counts = pool.padding_method is nn.PaddingMethod.IgnoreValue and is_padded
    return counts and pool.pool_type is PoolingAlgorithm.Average and layer.output.data_type.is_quantized


def _joins_on_a_supported_axis(concat: nn.ConcatDescriptor, layer: Layer) -> bool:
    return layer.output.data_type in FLOATS | ASYMMETRIC_8 or concat.concat_axis != layer.output.rank - 3


def _has_finite_parameters(descriptor: nn.Descriptor, layer: Layer) -> bool:
    return all(map(isfinite, descriptor.real_parameters))


def _has_several_scales(weights: nn.Value) -> bool:
    """Unlike CpuRef, these back ends take a list of one scale for per-tensor quantisation."""
    return weights.quantization is not None and len(weights.quantization.scales) > 1


def _crops_a_single_row(conv: nn.TransposeConvolution2dDescriptor, layer: Layer) -> bool:
    """With a kernel of the stride's size, GpuAcc slices the pads off a tensor that has lost its leading axes of 1."""
    batch, (rows, _), _ = split_shape(layer.inputs[0].info, conv.data_layout)
    filters, kernel, _ = split_shape(layer.inputs[1].info, conv.data_layout)
    slices = kernel == conv.strides and any(map(any, conv.pads)) and not _has_several_scales(layer.inputs[1])
    return slices and batch == rows == kernel[0] == 1 and (conv.data_layout is nn.DataLayout.NHWC or filters == 1)


def _shared_rules(backend: Backend) -> list[Rule]:
    return [
        Rule(
            (nn.DetectionPostProcessDescriptor,),
            "only CpuRef has this layer",
            lambda d, _: backend.types(d),
            f"convert with --backend CpuAcc or GpuAcc, which builds it from plain layers; or {_CUT}",
        ),
        Rule(ALL_LAYERS, "the layer must have an accelerated form", lambda d, _: backend.types(d), _CUT),
        Rule(
            ALL_LAYERS,
            "the input must have a type that the accelerated layer takes",
            lambda d, layer: layer.inputs[0].data_type in backend.types(d),
            f"quantise the model to 8 bits or leave it in float32, or {_FALL_BACK}",
        ),
        Rule(
            (nn.QuantizeDescriptor,),
            "the output must have 8 bits",
            lambda _, layer: layer.output.data_type is not DataType.QSymmS16,
            _CONVERT_AGAIN,
            workaround=Workaround.TABLE,
        ),
        Rule(
            (nn.ActivationDescriptor, nn.SoftmaxDescriptor),
            "a quantised Sigmoid, TanH or Softmax must have TfLite's fixed output scale and offset",
            _has_fixed_quantization,
            _FALL_BACK,
        ),
        Rule(
            (
                nn.TransposeDescriptor,
                nn.PermuteDescriptor,
                nn.GatherDescriptor,
                nn.SoftmaxDescriptor,
                nn.LogSoftmaxDescriptor,
                nn.TileDescriptor,
                nn.SliceDescriptor,
                nn.StridedSliceDescriptor,
                nn.MeanDescriptor,
                nn.ReduceDescriptor,
                nn.ArgMinMaxDescriptor,
                nn.PadDescriptor,
            ),
            "the rank must be 4 or less",
            lambda _, layer: max(layer.inputs[0].rank, layer.output.rank) <= 4,
            "convert the model with armnnc, which merges axes",
            limits_rank=True,
        ),
        Rule(
            (nn.Convolution2dDescriptor, nn.DepthwiseConvolution2dDescriptor, nn.Convolution3dDescriptor),
            "the bias must be constant",
            lambda _, layer: all(value.is_constant for value in layer.inputs[2:]),
            _FALL_BACK,
        ),
        Rule(
            WEIGHTED_LAYERS,
            "per-tensor weights must have the input's type",
            lambda _, layer: (
                _has_several_scales(layer.inputs[1]) or layer.inputs[1].data_type is layer.output.data_type
            ),
            _FALL_BACK,
        ),
        Rule(
            (nn.Convolution3dDescriptor,),
            "there must be no dilation, and the layout must be NDHWC",
            lambda d, _: max(d.dilations) == 1 and d.data_layout is nn.DataLayout.NDHWC,
            _FALL_BACK,
        ),
        Rule(
            (nn.Pooling3dDescriptor,),
            "a quantised average must not count its padding",
            lambda d, layer: not _counts_quantized_padding(d, layer),
            _CONVERT_AGAIN,
        ),
        Rule(
            (nn.BatchMatMulDescriptor,),
            "the adjoint flags must be off",
            lambda d, _: not (d.adjoint_x or d.adjoint_y),
            _FALL_BACK,
        ),
        Rule(
            (nn.BatchMatMulDescriptor,),
            "both inputs must have the same batch axes",
            lambda _, layer: layer.inputs[0].shape[:-2] == layer.inputs[1].shape[:-2],
            "convert the model with armnnc, which tiles them",
        ),
        Rule(
            (nn.Convolution2dDescriptor,),
            "the weights must be constant",
            lambda _, layer: layer.inputs[1].is_constant,
            _FALL_BACK,
        ),
        Rule(
            (nn.ConcatDescriptor, nn.StackDescriptor),
            "all inputs must have one type",
            lambda _, layer: same_types(layer.inputs),
            _FALL_BACK,
        ),
        Rule(
            (nn.ConcatDescriptor,),
            "only floats and 8-bit tensors can be joined on the third axis from the end",
            _joins_on_a_supported_axis,
            _CONVERT_AGAIN,
            workaround=Workaround.JOIN_ROWS,
        ),
        Rule(
            (nn.ConcatDescriptor,),
            "on the fourth axis from the end, all tensors must be quantised alike",
            lambda d, layer: (
                d.concat_axis != layer.output.rank - 4
                or all(x.quantization == layer.output.quantization for x in layer.inputs)
            ),
            _CONVERT_AGAIN,
            workaround=Workaround.REQUANTIZE_PARTS,
        ),
        Rule(
            (nn.ConcatDescriptor,),
            "the axis must be one of the last four",
            lambda d, layer: d.concat_axis >= layer.output.rank - 4,
            _CONVERT_AGAIN,
            limits_rank=True,
        ),
    ]


def _cpu_rules(backend: Backend) -> list[Rule]:
    return [
        *_shared_rules(backend),
        Rule(
            (nn.CastDescriptor,),
            "the two types must be a pair that the accelerated Cast converts",
            lambda _, layer: layer.output.data_type in _CPU_ACC_CASTS.get(layer.inputs[0].data_type, ()),
            _FALL_BACK,
        ),
        Rule(
            (nn.Pooling2dDescriptor,),
            "a quantised average must not count its padding",
            lambda d, layer: not _counts_quantized_padding(d, layer),
            _FALL_BACK,
        ),
        Rule(
            (nn.Convolution2dDescriptor,),
            "a 1x1 kernel of stride 1 must have no padding",
            lambda d, layer: not (is_pointwise(layer) and any(map(any, d.pads))),
            _CONVERT_AGAIN,
            workaround=Workaround.PAD_APART,
        ),
    ]


def _gpu_rules(backend: Backend) -> list[Rule]:
    return [
        *_shared_rules(backend),
        Rule(
            (nn.PadDescriptor,),
            "mirror padding must have rank 3 or less",
            lambda d, layer: d.padding_mode is PaddingMode.Constant or layer.output.rank <= 3,
            "convert the model with armnnc, which pads one axis at a time",
            limits_rank=True,
        ),
        Rule(
            ALL_LAYERS,
            "parameters must be finite, since they are pasted into the kernel's text",
            _has_finite_parameters,
            _CONVERT_AGAIN,
            workaround=Workaround.CONSTANT_TENSOR,
        ),
        Rule(
            (nn.DepthwiseConvolution2dDescriptor,),
            "the weights must be constant",
            lambda _, layer: layer.inputs[1].is_constant,
            _CONVERT_AGAIN,
            workaround=Workaround.SUM_OF_SLICES,
        ),
        Rule(
            (nn.TransposeConvolution2dDescriptor,),
            "with a kernel of the stride's size, an output of a single row must have no padding",
            lambda d, layer: not _crops_a_single_row(d, layer),
            _CONVERT_AGAIN,
            workaround=Workaround.CROP_APART,
        ),
        Rule(
            (nn.ResizeDescriptor,),
            "input and output must be quantised alike",
            lambda _, layer: layer.inputs[0].quantization == layer.output.quantization,
            _CONVERT_AGAIN,
        ),
    ]


CPU_ACC = Backend([_TYPES_ON_BOTH, _TYPES_ON_CPU], _cpu_rules)
GPU_ACC = Backend([_TYPES_ON_BOTH, _TYPES_ON_GPU], _gpu_rules)
