"""Experimental operators that ONNX dropped in opset 10. Old exports from Core ML and Custom Vision have them."""

from armnnc.builder import Builder
from armnnc.network import Value
from armnnc.network.shapes import require
from armnnc.parsers.onnx.context import along_channels, onnx_op
from armnnc.parsers.operands import require_shape
from armnnc.parsers.registry import Ints
from armnnc.parsers.traits import OpTrait


@onnx_op("Affine", traits=OpTrait.ELEMENTWISE)
def affine(b: Builder, x: Value, *, alpha: float = 1.0, beta: float = 0.0) -> Value:
    return b.linear(x, alpha, beta)


@onnx_op("ImageScaler")
def image_scaler(b: Builder, x: Value, *, bias: tuple[float, ...] = (), scale: float = 1.0) -> Value:
    require_shape(x, "the image", None, len(bias) or None, None, None)
    scaled = b.linear(x, scale)
    return b.add(scaled, along_channels(b, b.constant(bias), x.rank)) if bias else scaled


@onnx_op("Crop", traits=OpTrait.STORED)
def crop(b: Builder, x: Value, *, border: Ints, scale: Ints = ()) -> Value:
    """`scale` is the result's height and width, and overrides the bottom and right borders."""
    require_shape(x, "the image", None, None, None, None)
    require(len(border) == 4 and len(scale) in (0, 2), "border must list four sizes, and scale two")
    (left, top, right, bottom), (batch, channels, height, width) = border, x.shape
    rows, columns = scale or (height - top - bottom, width - left - right)
    return b.take_ranges(x, [range(batch), range(channels), range(top, top + rows), range(left, left + columns)])
