"""Stores a float32 constant in 8 or 16 bits where that loses nothing, as for a source with narrow weights.

The numbers themselves are examined, so it does not matter how the source spelled them or what was folded into them.
Arm NN widens only constants with one scale, so a scale for each channel follows its layer as a Mul.
That makes the file smaller, but not the memory that it takes. `load` gives such a pair as one float32 constant.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F16, F32
from armnnc.network import DataType, Layer, Quantization, Trait, Value
from armnnc.network.descriptors.layout import is_channels_first
from armnnc.network.graph import Readers
from armnnc.network.narrow import WidenedTensor
from armnnc.network.shapes import with_size
from armnnc.network.tensor import Array
from armnnc.passes.rewriter import Rewriter
from armnnc.target import costs

# The Dequantize takes about 200 bytes of the file.
_MIN_ELEMENTS = 128
# Weights may differ from their integers times their scale by the float32 roundings that made them.
_ROUNDING = 4 * float(np.finfo(np.float32).eps)
_GLANCE = 4096
# A Mul is a launch, so it must save many bytes, and follow long sums. All together may add this share of instructions.
TIME_FOR_SCALES = 0.03
_MIN_TERMS, _MIN_SCALED_WEIGHTS = 256, 1 << 13
_NOTABLE_GROWTH, _NOTABLE_BYTES = 1.3, 100_000


class Narrowing(NamedTuple):
    """A constant is `stored` as real values, times a factor for each channel if it has `scales`."""

    data_type: DataType
    quantization: Quantization | None = None
    scales: Array | None = None


def _is_float16(data: Array) -> bool:
    with np.errstate(over="ignore"):
        return all((part.astype(np.float16) == part).all() for part in (data.flat[:_GLANCE], data))


def _row_scales(rows: Array) -> Array | None:
    """If each row is whole numbers of at most 255 times a scale of its own. The least gap in a row suggests it."""
    ordered = np.sort(np.abs(rows), axis=1)
    peaks = ordered[:, -1:].astype(np.float64)
    if not np.isfinite(peaks).all():
        return None
    gaps = np.diff(ordered, axis=1, prepend=np.float32(0))
    least = gaps.min(1, where=gaps > peaks / 256, initial=np.inf, keepdims=True)
    scales = np.where(peaks > 0, peaks / np.maximum(np.rint(peaks / least), 1), 1).astype(np.float32)
    errors = np.abs(np.rint(ordered / scales) * scales - ordered)
    return scales.ravel() if (errors <= _ROUNDING * ordered).all() else None


def _with_one_scale(data: Array, *, exactly: bool) -> Narrowing | None:
    if _row_scales(data.flat[:_GLANCE][None]) is None:
        return None
    levels = np.unique(data)
    if len(levels) > 256 or (scales := _row_scales(levels[None])) is None:
        return None
    counts = np.rint(levels / scales)
    if counts[-1] - counts[0] > 255 or (exactly and (counts * scales != levels).any()):
        return None
    offset = int(np.clip(0, -128 - counts[0], 127 - counts[-1]))
    return Narrowing(DataType.QAsymmS8, Quantization.per_tensor(scales[0], offset))


def _with_channel_scales(data: Array, axis: int) -> Narrowing | None:
    rows = np.moveaxis(data, axis, 0).reshape(data.shape[axis], -1)
    if _row_scales(rows[:1]) is None or (scales := _row_scales(rows)) is None:
        return None
    if (np.rint(rows.min(1) / scales) < -128).any() or (np.rint(rows.max(1) / scales) > 127).any():
        return None
    return Narrowing(DataType.QAsymmS8, Quantization.per_tensor(1), scales)


def _is_weights_of(layer: Layer | None, value: Value) -> bool:
    return layer is not None and Trait.WEIGHTED in layer.traits and layer.inputs[1] is value


def _can_be_scaled_after(layer: Layer) -> bool:
    x, weights, *bias = layer.inputs
    is_flat_or_2d = isinstance(layer.descriptor, nn.FullyConnectedDescriptor | nn.Convolution2dDescriptor)
    is_large = weights.size >= max(_MIN_SCALED_WEIGHTS, _MIN_TERMS * layer.output.shape[-1])
    return is_flat_or_2d and is_large and not x.is_constant and all(value.is_constant for value in bias)


def _cost_of_scaling(layer: Layer) -> float:
    return costs.PER_LAYER + layer.output.size * costs.PER_FLOAT_ELEMENT


def _bears_the_constant_flag(x: Value, readers: Readers) -> bool:
    """As it widens a constant, Arm NN also flags the first input of each of its readers as constant.

    A Reduce over several axes beside that tensor then aborts, and a product might prepare it only once.
    """

    def minds(layer: Layer | None) -> bool:
        if layer is not None and Trait.MULTIPLIES in layer.traits:
            return x in layer.inputs[1:]
        return layer is not None and isinstance(layer.descriptor, nn.ReduceDescriptor)

    return x.is_constant or not (isinstance(x.made_by, nn.ReduceDescriptor) or any(map(minds, readers[x])))


def _can_read_it_widened(layer: Layer, readers: Readers) -> bool:
    """A transposed convolution holds its weights itself, and Arm NN would permute those of an NCHW one."""
    if isinstance(layer.descriptor, nn.TransposeConvolution2dDescriptor):
        return False
    if isinstance(layer.descriptor, nn.Convolution2dDescriptor) and is_channels_first(layer.descriptor.data_layout):
        return False
    return _bears_the_constant_flag(layer.inputs[0], readers)


def can_be_read_widened(value: Value, readers: Readers) -> bool:
    return all(_can_read_it_widened(layer, readers) for layer in readers[value] if layer)


def _narrowing(value: Value, all_readers: Readers) -> Narrowing | None:
    readers = all_readers[value]
    if not can_be_read_widened(value, all_readers):
        return None
    data = value.data
    weighted = [layer for layer in readers if layer and _is_weights_of(layer, value)]
    only_weights = len(weighted) == len(readers)
    if found := _with_one_scale(data, exactly=not only_weights):
        return found
    if _is_float16(data):
        return Narrowing(F16)
    if only_weights and len(weighted) == 1 and _can_be_scaled_after(weighted[0]):
        return _with_channel_scales(data, weighted[0].descriptor.channel_axis)
    return None


def narrow_constants(draft: Draft, source_bytes: float) -> dict[Value, Narrowing]:
    """Examining the weights takes time, so it is only done if they have outgrown the source."""
    constants = draft.network.constants()
    if not draft.target.widens_constants or sum(value.info.num_bytes for value in constants) <= source_bytes:
        return {}
    readers = draft.network.readers()
    floats = (value for value in constants if value.data_type is F32 and value.size >= _MIN_ELEMENTS)
    found = {value: narrowing for value in floats if (narrowing := _narrowing(value, readers))}
    spare = TIME_FOR_SCALES * sum(map(costs.instructions, draft.network.layers))
    scaled = [layer for value in found if found[value].scales is not None for layer in readers[value] if layer]
    for layer in sorted(scaled, key=lambda each: _cost_of_scaling(each) / each.inputs[1].size):
        spare -= _cost_of_scaling(layer)
        if spare < 0:
            del found[layer.inputs[1]]
    return found


class NarrowWeights(Rewriter):
    work: dict[Value, Narrowing]

    def operand(self, layer: Layer | None, value: Value) -> Value:
        if value not in self.work:
            return super().operand(layer, value)
        return self.b.remember(("narrow", value), lambda: self._narrowed(layer, value))

    def _narrowed(self, layer: Layer | None, value: Value) -> Value:
        data_type, steps, scales = self.work[value]
        divisor: Array = np.array(steps.scale if steps else 1, np.float32)
        if layer and scales is not None:
            divisor = scales.reshape(with_size((1,) * value.rank, layer.descriptor.channel_axis, -1))

        def compute() -> Array:
            return np.rint(value.data / divisor) + steps.offset if steps else value.data

        narrow = self.b.derived(value.info.with_type(data_type, steps), compute, value).constant
        assert narrow
        return Value(value.info, constant=WidenedTensor(narrow))

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        found = self.work.get(layer.inputs[1]) if Trait.WEIGHTED in layer.traits else None
        if found is None or found.scales is None:
            return self.keep(layer, inputs)
        bias = [self.b.constant(value.data / found.scales) for value in layer.inputs[2:]]
        return self.b.mul(self.b.emit(layer.descriptor, *inputs[:2], *bias), found.scales)


def note_widened_weights(draft: Draft, source_bytes: float) -> None:
    """Tells the user if weights that had to stay in float32 make the file much larger than its source."""
    layers = draft.network.layers
    weights = {layer.inputs[1] for layer in layers if Trait.MULTIPLIES in layer.traits}
    wide = [value for value in weights if value.is_constant and value.data_type is F32]
    size = sum(value.info.num_bytes for value in wide if not isinstance(value.constant, WidenedTensor))
    if size < max(_NOTABLE_GROWTH * source_bytes, _NOTABLE_BYTES):
        return
    is_quantized = any(isinstance(layer.descriptor, nn.QuantizeDescriptor) for layer in layers)
    draft.note(
        "note",
        f"weights that are narrow in the source take {size / 1e6:.1f} MB as float32 in the file, "
        f"{size / source_bytes:.1f} times the whole source"
        + ("" if is_quantized else "; --int8 would keep them small"),
    )
