"""Convolutions, dense layers and matrix products.

In a network, weights and biases are always inputs 1 and 2. Leave the `weights` and `biases` fields empty: the
serializer moves them there for TransposeConvolution2d and for 20.08, and back when it reads.
"""

from math import prod

from armnnc.network.descriptor import (
    Descriptor,
    bool_or_true,
    descriptor,
    embedded,
    layout_or_nchw,
    layout_or_ndhwc,
    u32,
    u32_or_one,
)
from armnnc.network.descriptors.layout import Windowed, join_shape, split_shape
from armnnc.network.enums import DataLayout
from armnnc.network.shapes import broadcast_shape, require
from armnnc.network.tensor import TensorInfo
from armnnc.network.traits import WEIGHTED_SUM, Trait


def _require_bias(enabled: bool, bias: TensorInfo | None, channels: int) -> None:
    require(enabled == (bias is not None), "a bias is given if and only if bias_enabled is set")
    require(bias is None or bias.num_elements == channels, f"the bias must have {channels} elements")


def _require_channels(given: int, expected: int) -> None:
    require(given == expected, f"the input has {given} channels, but the weights take {expected}")


@descriptor(layer_type=7, tag=6)
class Convolution2dDescriptor(Windowed, Descriptor):
    """Weights are [O,H,W,I] for NHWC and [O,I,H,W] for NCHW."""

    traits = WEIGHTED_SUM

    pad_left: u32 = 0
    pad_right: u32 = 0
    pad_top: u32 = 0
    pad_bottom: u32 = 0
    stride_x: u32 = 1
    stride_y: u32 = 1
    dilation_x: u32_or_one = 1
    dilation_y: u32_or_one = 1
    bias_enabled: bool = False
    data_layout: layout_or_nchw = DataLayout.NCHW
    weights: embedded = None
    biases: embedded = None

    def infer(self, x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None = None) -> TensorInfo:
        batch, spatial, channels = split_shape(x, self.data_layout)
        filters, kernel, taken = split_shape(weights, self.data_layout)
        _require_channels(channels, taken)
        _require_bias(self.bias_enabled, bias, filters)
        return x.with_shape(join_shape(self.data_layout, batch, self.positions(spatial, kernel), filters))


@descriptor(layer_type=8, tag=7)
class DepthwiseConvolution2dDescriptor(Convolution2dDescriptor):
    """Weights are [1,H,W,I*M] in both layouts, and output channel i*M + m reads input channel i."""

    channel_axis = 3

    def infer(self, x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None = None) -> TensorInfo:
        batch, spatial, channels = split_shape(x, self.data_layout)
        one, kernel, filters = split_shape(weights, DataLayout.NHWC)
        fits = one == 1 and channels and filters % channels == 0
        require(fits, f"weights {list(weights.shape)} do not fit {channels} channels")
        _require_bias(self.bias_enabled, bias, filters)
        return x.with_shape(join_shape(self.data_layout, batch, self.positions(spatial, kernel), filters))


@descriptor(layer_type=65, tag=66, since="23.08")
class Convolution3dDescriptor(Windowed, Descriptor):
    """Weights are [D,H,W,I,O] in both layouts."""

    traits = WEIGHTED_SUM
    channel_axis = 4

    pad_left: u32 = 0
    pad_right: u32 = 0
    pad_top: u32 = 0
    pad_bottom: u32 = 0
    pad_front: u32 = 0
    pad_back: u32 = 0
    stride_x: u32 = 1
    stride_y: u32 = 1
    stride_z: u32 = 1
    dilation_x: u32_or_one = 1
    dilation_y: u32_or_one = 1
    dilation_z: u32_or_one = 1
    bias_enabled: bool = False
    data_layout: layout_or_ndhwc = DataLayout.NDHWC

    def infer(self, x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None = None) -> TensorInfo:
        batch, spatial, channels = split_shape(x, self.data_layout, 3)
        require(weights.num_dimensions == 5, "the weights must have rank 5")
        *kernel, taken, filters = weights.shape
        _require_channels(channels, taken)
        _require_bias(self.bias_enabled, bias, filters)
        return x.with_shape(join_shape(self.data_layout, batch, self.positions(spatial, tuple(kernel)), filters))


@descriptor(layer_type=42, tag=44)
class TransposeConvolution2dDescriptor(Windowed, Descriptor):
    """Weights are laid out as for Convolution2d. Each output size is (in - 1) * stride + kernel - pads."""

    traits = WEIGHTED_SUM

    pad_left: u32 = 0
    pad_right: u32 = 0
    pad_top: u32 = 0
    pad_bottom: u32 = 0
    stride_x: u32 = 0
    stride_y: u32 = 0
    bias_enabled: bool = False
    data_layout: layout_or_nchw = DataLayout.NCHW
    weights: embedded = None
    biases: embedded = None

    def infer(self, x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None = None) -> TensorInfo:
        batch, spatial, channels = split_shape(x, self.data_layout)
        filters, kernel, taken = split_shape(weights, self.data_layout)
        _require_channels(channels, taken)
        _require_bias(self.bias_enabled, bias, filters)
        sizes = [(n - 1) * s + k - sum(pad) for n, s, k, pad in zip(spatial, self.strides, kernel, self.pads)]
        return x.with_shape(join_shape(self.data_layout, batch, sizes, filters))


@descriptor(layer_type=11, tag=8)
class FullyConnectedDescriptor(Descriptor):
    """Flattens all but the first axis. Weights are [in,out], or [out,in] with transpose_weight_matrix."""

    traits = WEIGHTED_SUM

    bias_enabled: bool = False
    transpose_weight_matrix: bool = False
    constant_weights: bool_or_true = True
    weights: embedded = None
    biases: embedded = None

    @property
    def channel_axis(self) -> int:  # type: ignore[override]
        return 0 if self.transpose_weight_matrix else 1

    def infer(self, x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None = None) -> TensorInfo:
        require(x.num_dimensions in (2, 4) and weights.num_dimensions == 2, "ranks must be 2 or 4, and 2")
        taken, units = weights.shape[::-1] if self.transpose_weight_matrix else weights.shape
        _require_channels(prod(x.shape[1:]), taken)
        _require_bias(self.bias_enabled, bias, units)
        return x.with_shape((x.shape[0], units))


@descriptor(layer_type=68, tag=69, since="23.08")
class BatchMatMulDescriptor(Descriptor):
    """Matrix products over broadcast batch axes. The adjoint flags take the adjugate, not the transpose."""

    traits = Trait.MULTIPLIES | Trait.REDUCES | Trait.FLOAT16_SAFE

    transpose_x: bool = False
    transpose_y: bool = False
    adjoint_x: bool = False
    adjoint_y: bool = False
    data_layout_x: layout_or_nchw = DataLayout.NCHW
    data_layout_y: layout_or_nchw = DataLayout.NCHW

    def infer(self, x: TensorInfo, y: TensorInfo) -> TensorInfo:
        require(min(x.num_dimensions, y.num_dimensions) >= 2, "both inputs need rank 2 or more")
        require(self.data_layout_x == self.data_layout_y == DataLayout.NCHW, "only the NCHW layout is supported")
        rows, inner = x.shape[:-3:-1] if self.transpose_x else x.shape[-2:]
        taken, columns = y.shape[:-3:-1] if self.transpose_y else y.shape[-2:]
        require(inner == taken, f"cannot multiply {list(x.shape)} by {list(y.shape)}")
        return x.with_shape((*broadcast_shape(x.shape[:-2], y.shape[:-2]), rows, columns))
