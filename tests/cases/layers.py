"""Each kind of layer in a network of its own, built by hand."""

import numpy as np

from armnnc import network as nn
from armnnc.network import DataLayout, DataType, Quantization, TensorInfo

rng = np.random.default_rng(0)
LAYERS = {}
NHWC, NCHW = DataLayout.NHWC, DataLayout.NCHW


def F(*shape):
    return TensorInfo(shape)


def Q(*shape, data_type=DataType.QAsymmS8, scale=0.05, offset=3):
    return TensorInfo(shape, data_type, Quantization.per_tensor(scale, offset))


def random(info, low=0.2, high=1.5):
    dtype = info.data_type.dtype
    return (
        rng.uniform(low, high, info.shape)
        if dtype.kind == "f"
        else rng.integers(0, 2 if dtype.kind == "b" else 100, info.shape)
    ).astype(dtype)


def const(info):
    return nn.ConstTensor(info, random(info, -1, 1) if info.num_dimensions > 1 else random(info))


def indices(*values):
    return nn.ConstTensor(TensorInfo(np.shape(values), DataType.Signed32), np.array(values, "i4"))


def layer(descriptor, *inputs, outputs=None, bound=slice(None)):
    network = nn.Network()
    values = [
        network.add_constant(given) if isinstance(given, nn.ConstTensor) else network.add_input(f"x{at}", given)
        for at, given in enumerate(inputs)
    ]
    for at, value in enumerate(network.add_layer(descriptor, *values, name="subject", outputs=outputs).outputs[bound]):
        network.add_output(f"y{at}", value)
    LAYERS[f"{descriptor.kind}-{len(LAYERS)}"] = network


for function in list(nn.ActivationFunction)[:-1]:
    layer(nn.ActivationDescriptor(function, 1.2, 0.4), F(2, 5))
for operation in nn.UnaryOperation:
    layer(
        nn.ElementwiseUnaryDescriptor(operation),
        TensorInfo((2, 5), DataType.Boolean) if operation.name == "LogicalNot" else F(2, 5),
    )
for operation in list(nn.BinaryOperation)[:-1]:
    layer(nn.ElementwiseBinaryDescriptor(operation), F(2, 1, 3), F(4, 1))
for operation in nn.ReduceOperation:
    layer(nn.ReduceDescriptor(False, (0, 2), operation), F(2, 3, 4))
for kind in (
    "Addition",
    "Subtraction",
    "Multiplication",
    "Division",
    "Maximum",
    "Minimum",
    "Equal",
    "Greater",
    "Prelu",
    "Comparison",
    "Merge",
):
    layer(getattr(nn, f"{kind}Descriptor")(), F(2, 3), F(2, 3))
for kind in ("Abs", "Rsqrt", "Floor", "Shape", "Rank", "Mean", "ArgMinMax"):
    layer(getattr(nn, f"{kind}Descriptor")(), F(2, 3))
layer(nn.LogicalBinaryDescriptor(nn.LogicalBinaryOperation.LogicalOr), *[TensorInfo((9,), DataType.Boolean)] * 2)
layer(nn.ArgMinMaxDescriptor(nn.ArgMinMaxFunction.Max, 0, DataType.Signed64), F(4, 3))
layer(nn.MeanDescriptor((1, 1)), F(2, 3))
layer(nn.CastDescriptor(), Q(9), outputs=[TensorInfo((9,), DataType.Signed32)])
layer(nn.QuantizeDescriptor(), F(9), outputs=[Q(9)])
layer(nn.DequantizeDescriptor(), Q(9, data_type=DataType.QSymmS16, offset=0))
layer(nn.DequantizeDescriptor(), const(Q(9, data_type=DataType.QAsymmU8)))
layer(nn.FillDescriptor(2.5), indices(2, 3), outputs=[F(2, 3)])
layer(nn.SoftmaxDescriptor(0.7, 0), F(3, 4))
layer(nn.SoftmaxDescriptor(), Q(3, 4, data_type=DataType.QAsymmU8))
layer(nn.LogSoftmaxDescriptor(0.7, 0), F(3, 4))
layer(nn.ReshapeDescriptor((3, 2)), F(2, 3))
layer(nn.TransposeDescriptor((1, 2, 0)), F(2, 3, 4))
layer(nn.PermuteDescriptor((1, 2, 0)), F(2, 3, 4))
for kind in (nn.ConcatDescriptor, nn.MergerDescriptor):
    layer(kind.along(1, [(2, 3), (2, 1)]), Q(2, 3), Q(2, 1, scale=0.1))
layer(nn.SplitterDescriptor(nn.Origins.along(1, [(2, 3), (2, 1)]), [(2, 3), (2, 1)], True, 1), F(2, 4))
layer(nn.StackDescriptor(1, 2, (2, 3)), F(2, 3), F(2, 3))
layer(nn.SliceDescriptor((1, 0), (2, 2)), F(3, 4))
layer(
    nn.StridedSliceDescriptor((1, -1, 0), (2, 0, 0), (1, -2, 1), begin_mask=4, end_mask=6, shrink_axis_mask=1),
    F(3, 5, 2),
)
layer(nn.PadDescriptor([(1, 0), (2, 1)], 7), Q(2, 3))
layer(nn.PadDescriptor([(1, 0), (2, 1)], 0, nn.PaddingMode.Symmetric), F(2, 3))
layer(nn.PadDescriptor([(0, 1)] * 5, 2), F(1, 2, 1, 2, 1))
layer(nn.TileDescriptor((2, 3)), F(2, 2))
layer(nn.ReverseV2Descriptor(), F(2, 3), indices(-1))
layer(nn.ChannelShuffleDescriptor(1, 2), F(2, 6, 1, 2))
layer(nn.GatherDescriptor(1), F(2, 3), indices([2, -3], [1, 1]))
layer(nn.GatherNdDescriptor(), F(2, 3, 2), indices([1, 2], [0, 1]))
layer(nn.ScatterNdDescriptor(nn.ScatterNdFunction.Add), F(3, 2), indices([1], [2]), F(2, 2))
layer(nn.SwitchDescriptor(), F(2), F(1))
layer(nn.StandInDescriptor(1, 1), F(2), outputs=[F(3)])
layer(nn.FullyConnectedDescriptor(True), F(2, 2, 1, 3), const(F(6, 4)), const(F(4)))
layer(nn.BatchMatMulDescriptor(transpose_x=True), F(2, 3, 4), F(1, 3, 2))
layer(nn.BatchMatMulDescriptor(adjoint_y=True), F(2, 3), F(3, 3))

for layout in (NHWC, NCHW):
    x, window = F(2, 4, 4, 4), {"pad_left": 1, "pad_bottom": 2, "stride_x": 2, "stride_y": 1, "data_layout": layout}
    weights = const(F(3, 2, 3, 4) if layout is NHWC else F(3, 4, 2, 3))
    layer(nn.Convolution2dDescriptor(**window, dilation_y=2, bias_enabled=True), x, weights, const(F(3)))
    layer(nn.DepthwiseConvolution2dDescriptor(**window), x, const(F(1, 2, 3, 8)))
    layer(nn.TransposeConvolution2dDescriptor(**window, bias_enabled=True), x, weights, const(F(3)))
    for algorithm in nn.PoolingAlgorithm:
        for method in nn.PaddingMethod:
            rounding = nn.OutputShapeRounding.Ceiling
            layer(
                nn.Pooling2dDescriptor(
                    algorithm,
                    **window,
                    pool_width=2,
                    pool_height=3,
                    padding_method=method,
                    output_shape_rounding=rounding,
                ),
                x,
            )
    layer(nn.ResizeDescriptor(7, 3, nn.ResizeMethod.Bilinear, layout, half_pixel_centers=True), x)
    layer(nn.ResizeBilinearDescriptor(7, 3, layout), x)
    layer(nn.SpaceToDepthDescriptor(2, layout), x)
    layer(nn.DepthToSpaceDescriptor(2, layout), x)
    layer(nn.SpaceToBatchNdDescriptor((2, 3), [(0, 2), (1, 1)], layout), x)
    layer(nn.BatchToSpaceNdDescriptor((1, 2), [(0, 1), (1, 0)], layout), x)
    layer(nn.BatchNormalizationDescriptor(0.01, layout, *(const(F(4)) for _ in range(4))), x)
    layer(nn.InstanceNormalizationDescriptor(2, 1, 0.01, layout), x)
    layer(nn.L2NormalizationDescriptor(layout), x)
    layer(nn.NormalizationDescriptor(norm_size=3, alpha=0.5, beta=0.7, k=2, data_layout=layout), x)
layer(
    nn.NormalizationDescriptor(nn.NormalizationAlgorithmChannel.Within, norm_size=3, alpha=0.5, beta=0.7, k=2),
    F(1, 2, 4, 4),
)
for layout in (DataLayout.NDHWC, DataLayout.NCDHW):
    x, window = (
        F(1, 3, 3, 3, 3),
        {"pad_front": 1, "pad_right": 1, "stride_x": 1, "stride_y": 1, "stride_z": 2, "data_layout": layout},
    )
    layer(nn.Convolution3dDescriptor(**window), x, const(F(2, 1, 2, 3, 4)))
    layer(nn.Pooling3dDescriptor(nn.PoolingAlgorithm.Average, **window, pool_width=2, pool_height=1, pool_depth=2), x)

anchors = nn.ConstTensor(F(6, 4), random(F(6, 4)))
for regular in (False, True):
    layer(
        nn.DetectionPostProcessDescriptor(3, 1, 2, 0.3, 0.5, 2, regular, 10, 10, 5, 5, anchors), F(1, 6, 4), F(1, 6, 3)
    )


def lstm_params(kind, matrix, vector, bias, *, cifg, norm=True):
    """Three inputs, four units, and a projection to two outputs."""
    shapes = {"input_to": (4, 3), "recurrent": (4, 2), "projection_w": (2, 4)}
    params = {}
    for name in vars(kind()):
        shape = next((shape for start, shape in shapes.items() if name.startswith(start)), None)
        of_input_gate = "to_input" in name or name in ("input_gate_bias", "input_layer_norm_weights")
        if not (cifg and of_input_gate) and (norm or "norm" not in name):
            params[name] = const(
                matrix(*shape) if shape else bias(2 if "projection" in name else 4) if "bias" in name else vector(4)
            )
    return kind(**params)


def S16(*shape, scale=2**-12):
    return Q(*shape, data_type=DataType.QSymmS16, scale=scale, offset=0)


def S32(*shape):
    return Q(*shape, data_type=DataType.Signed32, scale=1e-4, offset=0)


def SYMMETRIC(*shape):
    return Q(*shape, data_type=DataType.QSymmS8, scale=0.003, offset=0)


for cifg in (False, True):
    flags = {"cifg_enabled": cifg, "peephole_enabled": True, "projection_enabled": True, "layer_norm_enabled": True}
    floats = {"params": lstm_params(nn.LstmInputParams, F, F, F, cifg=cifg), "clipping_thres_cell": 1.0, **flags}
    layer(nn.LstmDescriptor(4, **floats), F(2, 3), F(2, 2), F(2, 4))
    layer(
        nn.UnidirectionalSequenceLstmDescriptor(4, **floats, time_major=cifg),
        F(2, 2, 3),
        F(2, 2),
        F(2, 4),
        bound=slice(2, 3),
    )
    scales = {f"{gate}_intermediate_scale": 0.007 for gate in ("input", "forget", "cell", "output")}
    params = lstm_params(
        nn.QLstmInputParams, SYMMETRIC, lambda size: S16(size, scale=2**-15), S32, cifg=cifg, norm=cifg
    )
    descriptor = nn.QLstmDescriptor(
        **flags | {"layer_norm_enabled": cifg}, **scales, hidden_state_scale=0.007, params=params
    )
    layer(descriptor, Q(2, 3, scale=1 / 128), Q(2, 2, scale=0.002), S16(2, 4, scale=2**-9))
bytes_ = lambda *shape: Q(*shape, data_type=DataType.QAsymmU8)  # noqa: E731
layer(
    nn.QuantizedLstmDescriptor(lstm_params(nn.QuantizedLstmInputParams, bytes_, bytes_, S32, cifg=False)),
    bytes_(2, 3),
    S16(2, 4),
    bytes_(2, 4),
)
