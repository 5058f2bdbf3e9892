"""Makes image inputs take uint8 NHWC frames, and folds the way from there into the first convolutions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F32
from armnnc.errors import UsageError
from armnnc.network import Binding, DataType, Layer, Quantization, TensorInfo, Value
from armnnc.network.contract import CHANNEL_COUNTS, Picture, Role, is_image
from armnnc.network.graph import Origin
from armnnc.network.tensor import UNSCALED, Array
from armnnc.options.verification import SampleOptions
from armnnc.passes.affine_form import affine_form
from armnnc.passes.rewriter import Rewriter
from armnnc.samples.names import find_by_name
from armnnc.samples.pixels import in_levels, missing_scale


def _pixels_for(binding: Binding, order: str, options: SampleOptions, stated: Role) -> Picture:
    shape, data_type = binding.info.shape, binding.info.data_type
    if order not in ("rgb", "bgr"):
        raise UsageError(f"the order of a pixel's channels must be rgb or bgr, not {order!r}")
    if not is_image(binding.info):
        raise UsageError(f"input {binding.name!r} is {binding.info}, which is no image with 1 or 3 channels")
    channels_first = shape[-1] not in CHANNEL_COUNTS
    channels = shape[-3 if channels_first else -1]
    mean = options.mean
    std = options.std
    if data_type.dtype.itemsize == 1 and mean is None and std is None:
        # An 8-bit input spreads the levels over its whole range.
        steps = binding.info.quantization or UNSCALED
        black = steps.offset - int(np.iinfo(data_type.dtype).min)
        return Picture([float(black)] * channels, [1 / steps.scale] * channels, order, channels_first)
    if mean is None and std is None:
        if not isinstance(stated, Picture):
            raise missing_scale("--pixels", binding.name)
        mean, std = stated.mean, stated.std
    return Picture(*in_levels(mean, std, channels), order, channels_first)


def pixel_inputs(draft: Draft, orders: Mapping[str, str], options: SampleOptions) -> dict[str, Picture]:
    """`orders` has rgb or bgr by the input's name. No name is needed where only one input is an image."""
    inputs = draft.network.inputs
    chosen = {}
    images = [binding.name for binding in inputs if is_image(binding.info)]
    for name, order in orders.items():
        name = images[0] if name == "" and len(images) == 1 else name
        binding = inputs[find_by_name(name, [binding.name for binding in inputs], "input")]
        chosen[binding.name] = _pixels_for(binding, order, options, draft.network.contract.input(binding.name).role)
    return chosen


class TakePixels(Rewriter):
    work: dict[str, Picture]

    def run(self) -> Draft:
        network = self.b.draft.network
        for name, picture in self.work.items():
            moved = {-3: -1, -2: -3, -1: -2} if picture.channels_first else {}
            axes = tuple(each.but(axis=moved.get(each.axis, each.axis)) for each in network.contract.input(name).axes)
            network.contract = network.contract.with_input(name, role=picture, limits=(), axes=axes)
        return super().run()

    def input(self, binding: Binding) -> Value:
        if (pixels := self.work.get(binding.name)) is None:
            return super().input(binding)
        b = self.b
        shape = binding.info.shape
        shape = (*shape[:-3], *shape[-2:], shape[-3]) if pixels.channels_first else shape
        as_bytes = self._as_bytes(binding.info, pixels)
        x = b.draft.network.add_input(
            binding.name, TensorInfo(shape, DataType.QAsymmU8, as_bytes or UNSCALED), binding.id
        )
        with b.lowering(Origin(f"input {binding.name!r}", binding.name)):
            x = x if as_bytes else b.dequantize(x)
            x = b.reverse(x, [-1]) if pixels.order == "bgr" else x
            if not as_bytes:
                x = b.mul(b.sub(x, _shortest(np.array(pixels.mean))), _shortest(1 / np.array(pixels.std)))
            return self._in_type(b.move_axis(x, -1, -3) if pixels.channels_first else x, binding.info)

    @staticmethod
    def _as_bytes(info: TensorInfo, pixels: Picture) -> Quantization | None:
        """The quantisation under which the levels are already a quantised input's real values."""
        if info.quantization is None or info.data_type.dtype.itemsize > 1:
            return None
        black = info.quantization.offset - np.iinfo(info.data_type.dtype).min
        fits = np.allclose(pixels.mean, black) and np.allclose(np.multiply(pixels.std, info.quantization.scale), 1)
        return Quantization.per_tensor(info.quantization.scale, black) if fits else None

    def _in_type(self, x: Value, info: TensorInfo) -> Value:
        if x.info == info:
            return x
        if info.quantization:
            return self.b.quantize(self.b.dequantize(x), info.data_type, info.quantization)
        if info.data_type.is_quantized:
            return self.b.emit(nn.CastDescriptor(), x, data_type=info.data_type)
        return self.b.cast(x, info.data_type)


def _shortest(numbers: Array) -> Array:
    """One number is cheaper to apply than one for each channel."""
    return numbers[:1] if (numbers == numbers[0]).all() else numbers


class _FromLevels(NamedTuple):
    """A tensor whose channel c is levels[..., order[c]] * scale[c] + shift[c], padded with zeros."""

    levels: Value
    order: Array
    scale: Array
    shift: Array
    pads: Array


def frames(draft: Draft) -> set[Value]:
    pixels = draft.network.contract.frames
    return {binding.value for binding in draft.network.inputs if binding.name in pixels}


class FoldPixels(Rewriter):
    """A padded convolution takes the swap and the scale; the mean must come off first, or it would pad with black."""

    def __init__(self, old: Draft, work: set[Value], *, for_int8: bool) -> None:
        super().__init__(old, work)
        self._for_int8 = for_int8
        self._known: dict[Value, _FromLevels] = {}

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        descriptor = layer.descriptor
        known = self._known.get(layer.inputs[0])
        has_weights = all(value.is_constant for value in inputs[1:])
        # Straight on the levels there is nothing to fold, and a quantised source's weights must stay as they are.
        if known and known.levels is not inputs[0] and has_weights and type(descriptor) is nn.Convolution2dDescriptor:
            return self._folded(descriptor, known, *inputs[1:])
        results = self.keep(layer, inputs)
        if len(results) == 1 and layer.output.data_type is F32 and (known := self._followed(layer, results[0])):
            self._known[layer.output] = known
        return results

    def _followed(self, layer: Layer, result: Value) -> _FromLevels | None:
        descriptor = layer.descriptor
        x = layer.inputs[0]
        if isinstance(descriptor, nn.DequantizeDescriptor) and x in self.work and x.rank == 4:
            channels = x.shape[-1]
            return _FromLevels(
                result, np.arange(channels), np.ones(channels), np.zeros(channels), np.zeros((4, 2), int)
            )
        position = next((slot for slot, value in enumerate(layer.inputs) if value in self._known), None)
        if position is None:
            return None
        known = self._known[layer.inputs[position]]
        if isinstance(descriptor, nn.PadDescriptor):
            is_plain = descriptor.padding_mode is nn.PaddingMode.Constant and not descriptor.pad_value
            pads = np.array(descriptor.pad_list)
            return known._replace(pads=known.pads + pads) if is_plain and not pads[[0, 3]].any() else None
        if isinstance(descriptor, nn.StridedSliceDescriptor) and layer.output.shape == x.shape:
            if descriptor.stride == (1, 1, 1, -1):
                return _FromLevels(known.levels, known.order[::-1], known.scale[::-1], known.shift[::-1], known.pads)
        elif not known.pads.any() and (affine := affine_form(layer.output)):
            factors = affine.per_channel(len(known.order))
            if factors and factors[0].all():
                scale, shift = factors
                return known._replace(scale=known.scale * scale, shift=known.shift * scale + shift)
        return None

    def _folded(self, layer: nn.Convolution2dDescriptor, known: _FromLevels, weights: Value, *bias: Value) -> Value:
        b = self.b
        x = known.levels
        back = np.argsort(known.order)
        kernel = (weights.data * known.scale)[..., back]
        shift = bias[0].data if bias else 0
        # The levels that stand for the model's 0, and so for its padding.
        neutral = _shortest((-known.shift / known.scale)[back].astype(np.float32))
        pads = known.pads[1:3] + layer.pads
        if pads.any() and neutral.any():
            with b.lowering(x.producer.origin if x.producer else b.origin):
                if self._for_int8 and neutral.size == 1 and 0 <= neutral[0] <= 255:
                    # Unlike a subtraction, this leaves the levels exact in 8 bits.
                    x = b.pad(x, [(0, 0), *pads.tolist(), (0, 0)], value=float(neutral[0]))
                    pads = 0 * pads
                else:
                    x = b.sub(x, neutral)
                    neutral = 0 * neutral
        (top, bottom), (left, right) = pads.tolist()
        layer = replace(layer, pad_top=top, pad_bottom=bottom, pad_left=left, pad_right=right, bias_enabled=True)
        return b.emit(layer, x, b.constant(kernel), b.constant(shift - (kernel * neutral).sum((1, 2, 3))))
