"""Layers that reduce or normalise along axes."""

from typing import Annotated

from armnnc.network.descriptor import (
    Absent,
    Descriptor,
    Place,
    descriptor,
    embedded,
    f32,
    i32,
    layout_or_nchw,
    u32,
    u32s,
)
from armnnc.network.descriptors.elementwise import KeepsShape
from armnnc.network.enums import (
    ArgMinMaxFunction,
    DataLayout,
    NormalizationAlgorithmChannel,
    NormalizationAlgorithmMethod,
    ReduceOperation,
)
from armnnc.network.shapes import normalize_axis, reduced_shape, require
from armnnc.network.tensor import DataType, TensorInfo
from armnnc.network.traits import Trait


@descriptor(layer_type=29, tag=30)
class MeanDescriptor(Descriptor):
    """The mean over the listed axes, or over all if none is listed."""

    traits = Trait.REDUCES  # not FLOAT16_SAFE: on hardware with FP16, its long sum is kept in 16 bits

    axis: u32s = ()
    keep_dims: bool = False

    def infer(self, x: TensorInfo) -> TensorInfo:
        return x.with_shape(reduced_shape(x.shape, self.axis, self.keep_dims))


@descriptor(layer_type=60, tag=61, since="23.08")
class ReduceDescriptor(Descriptor):
    """A reduction over the listed axes, or over all if none is listed."""

    keep_dims: bool = False
    axis: u32s = ()
    operation: ReduceOperation = ReduceOperation.Sum

    @property
    def traits(self) -> Trait:
        if self.operation in (ReduceOperation.Max, ReduceOperation.Min):
            return Trait.REDUCES | Trait.SELECTS | Trait.FLOAT16_SAFE
        return Trait.REDUCES

    def infer(self, x: TensorInfo) -> TensorInfo:
        return x.with_shape(reduced_shape(x.shape, self.axis, self.keep_dims))


@descriptor(layer_type=47, tag=48)
class ArgMinMaxDescriptor(Descriptor):
    """The first position of the extreme along an axis, which is dropped."""

    traits = Trait.REDUCES | Trait.CHANGES_TYPE | Trait.DISCONTINUOUS | Trait.FLOAT16_SAFE

    function: ArgMinMaxFunction = ArgMinMaxFunction.Min
    axis: i32 = -1
    output_type: Annotated[DataType, Place.Nowhere] = DataType.Signed32

    def infer(self, x: TensorInfo) -> TensorInfo:
        require(self.output_type.is_wide_integer, "the output must be Signed32 or Signed64")
        return TensorInfo(reduced_shape(x.shape, [self.axis], keep_dims=False), self.output_type)


@descriptor(layer_type=6, tag=15)
class SoftmaxDescriptor(Descriptor):
    """Softmax of beta * x along an axis."""

    traits = Trait.REDUCES

    beta: f32 = 1.0
    axis: Annotated[i32, Absent(-1)] = -1

    def infer(self, x: TensorInfo) -> TensorInfo:
        normalize_axis(self.axis, x.num_dimensions)
        return x


@descriptor(layer_type=51, tag=52)
class LogSoftmaxDescriptor(Descriptor):
    """The logarithm of the softmax of beta * x along an axis."""

    traits = Trait.REDUCES

    beta: Annotated[f32, Absent(1.0)] = 1.0
    axis: Annotated[i32, Absent(-1)] = -1

    def infer(self, x: TensorInfo) -> TensorInfo:
        normalize_axis(self.axis, x.num_dimensions)
        return x


@descriptor(layer_type=23, tag=4)
class BatchNormalizationDescriptor(KeepsShape):
    """Normalises each channel with stored statistics."""

    eps: f32 = 0.0001
    data_layout: DataLayout = DataLayout.NCHW
    mean: embedded = None
    variance: embedded = None
    beta: embedded = None
    gamma: embedded = None


@descriptor(layer_type=50, tag=51)
class InstanceNormalizationDescriptor(KeepsShape):
    """Normalises each channel of each image over its height and width."""

    gamma: f32 = 1.0
    beta: f32 = 0.0
    eps: f32 = 1e-12
    data_layout: DataLayout = DataLayout.NCHW


@descriptor(layer_type=31, tag=32)
class L2NormalizationDescriptor(KeepsShape):
    """x / sqrt(max(sum of squares over the channels, eps))."""

    data_layout: layout_or_nchw = DataLayout.NCHW
    eps: Annotated[f32, Absent(1e-12)] = 1e-12


@descriptor(layer_type=19, tag=21)
class NormalizationDescriptor(KeepsShape):
    """Local response normalisation: x / (k + alpha * sum of nearby squares) ** beta."""

    norm_channel_type: NormalizationAlgorithmChannel = NormalizationAlgorithmChannel.Across
    norm_method_type: NormalizationAlgorithmMethod = NormalizationAlgorithmMethod.LocalBrightness
    norm_size: u32 = 0
    alpha: f32 = 0.0
    beta: f32 = 0.0
    k: f32 = 0.0
    data_layout: layout_or_nchw = DataLayout.NCHW
