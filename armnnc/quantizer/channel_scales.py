"""Turns a factor for each channel, such as a batch normalisation before a convolution, into a depthwise convolution.

A quantised Mul has one scale for all its factors, which wipes out the small ones, and the Add after it rounds again.
"""

from functools import partial

from armnnc import network as nn
from armnnc.builder import Builder
from armnnc.builder.draft import Draft
from armnnc.network import Layer, Value
from armnnc.passes.rewriter import ReplaceLayers, Replacement
from armnnc.passes.running import Pass, has, run_passes
from armnnc.passes.simplify.fusion import FuseIntoWeights
from armnnc.quantizer.placement import Placement
from armnnc.quantizer.recipe import Recipe

_MUL = nn.ElementwiseBinaryDescriptor(nn.BinaryOperation.Mul)


def _scales_channels(layer: Layer, recipe: Recipe) -> bool:
    if layer.descriptor != _MUL or layer.output.rank != 4 or layer.output.shape[-1] < recipe.fewest_channels:
        return False
    factors, x = sorted(layer.inputs, key=lambda value: not value.is_constant)
    return factors.is_constant and factors.shape == (1, 1, 1, x.shape[-1]) and x.shape == layer.output.shape


def _as_depthwise(b: Builder, layer: Layer, inputs: list[Value]) -> Value:
    factors, x = sorted(inputs, key=lambda value: not value.is_constant)
    return b.emit(nn.DepthwiseConvolution2dDescriptor(data_layout=nn.DataLayout.NHWC), x, factors)


def _channel_scales(draft: Draft, recipe: Recipe) -> dict[Layer, Replacement]:
    """Only where the Mul would be in 8 bits."""
    found = [layer for layer in draft.network.layers if recipe.scales_as_depthwise and _scales_channels(layer, recipe)]
    return dict.fromkeys(Placement.of(draft, recipe).layers.intersection(found), _as_depthwise) if found else {}


def prepared(draft: Draft, recipe: Recipe) -> Draft:
    """With the rewrites that only pay in 8 bits."""
    passes = (
        Pass("channel_scales", partial(_channel_scales, recipe=recipe), ReplaceLayers),
        # It takes the Add after such a Mul into the bias.
        Pass("fusion", has(nn.DepthwiseConvolution2dDescriptor), FuseIntoWeights),
    )
    return run_passes(passes, draft)
