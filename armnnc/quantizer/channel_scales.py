"""Turns a factor for each channel, such as a batch normalisation before a convolution, into a depthwise convolution.

A quantised Mul has one scale for all its factors, which wipes out the small ones, and the Add after it rounds again.
"""

from collections.abc import Sequence

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.network import Layer, Value
from armnnc.passes.rewriter import Rewriter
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


class _AsDepthwise(Rewriter):
    def __init__(self, old: Draft, chosen: set[Layer]) -> None:
        super().__init__(old)
        self._chosen = chosen

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        if layer not in self._chosen:
            return self.keep(layer, inputs)
        factors, x = sorted(inputs, key=lambda value: not value.is_constant)
        return self.b.emit(nn.DepthwiseConvolution2dDescriptor(data_layout=nn.DataLayout.NHWC), x, factors)


def with_scales_as_weights(draft: Draft) -> Draft:
    """Only where the Mul would be in 8 bits. Fusion then takes the Add into the bias."""
    chosen = set(filter(_scales_channels, Placement.of(draft).layers))
    return FuseIntoWeights(_AsDepthwise(draft, chosen).run()).run() if chosen else draft
