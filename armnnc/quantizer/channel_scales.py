"""Turns a factor for each channel, such as a batch normalisation before a convolution, into a depthwise convolution.

A quantised Mul has one scale for all its factors, which wipes out the small ones, and the Add after it rounds again.
"""

from armnnc import network as nn
from armnnc.builder import Builder
from armnnc.builder.draft import Draft
from armnnc.network import Layer, Value
from armnnc.passes.rewriter import ReplaceLayers, Replacement
from armnnc.passes.running import Pass, has
from armnnc.passes.simplify.fusion import FuseIntoWeights
from armnnc.quantizer.placement import Placement

_MUL = nn.ElementwiseBinaryDescriptor(nn.BinaryOperation.Mul)
# With fewer, CpuAcc's depthwise kernel is slow.
_FEWEST_CHANNELS = 8


def _scales_channels(layer: Layer) -> bool:
    if layer.descriptor != _MUL or layer.output.rank != 4 or layer.output.shape[-1] < _FEWEST_CHANNELS:
        return False
    factors, x = sorted(layer.inputs, key=lambda value: not value.is_constant)
    return factors.is_constant and factors.shape == (1, 1, 1, x.shape[-1]) and x.shape == layer.output.shape


def _as_depthwise(b: Builder, layer: Layer, inputs: list[Value]) -> Value:
    factors, x = sorted(inputs, key=lambda value: not value.is_constant)
    return b.emit(nn.DepthwiseConvolution2dDescriptor(data_layout=nn.DataLayout.NHWC), x, factors)


def _channel_scales(draft: Draft) -> dict[Layer, Replacement]:
    """Only where the Mul would be in 8 bits."""
    if not any(map(_scales_channels, draft.network.layers)):
        return {}
    return dict.fromkeys(filter(_scales_channels, Placement.of(draft).layers), _as_depthwise)


PREPARING = (
    Pass("channel_scales", _channel_scales, ReplaceLayers),
    # It takes the Add after such a Mul into the bias.
    Pass("fusion", has(nn.DepthwiseConvolution2dDescriptor), FuseIntoWeights),
)
