"""What the layers before a tensor tell about its numbers. A name tells nothing."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from armnnc import network as nn
from armnnc.network import DataType, Layer, Network, Tensor, Trait, Value
from armnnc.network.graph import ancestors
from armnnc.network.intervals import UNIT, bounds
from armnnc.network.names import origin_by_name
from armnnc.network.tensor import Array, Shape
from armnnc.reference.evaluate import evaluate
from armnnc.reference.unrounded import is_real

# An output that is joined from more is a sequence of like things.
_MOST_PIECES = 16
# Keeps the walk to the last few layers.
_DEEPEST = 32
# A piece that spans fewer steps of its output is as good as lost.
_FEWEST_STEPS = 4


def converts(layer: Layer | None) -> bool:
    """Whether it gives the same numbers in another type."""
    if layer and isinstance(layer.descriptor, nn.CastDescriptor):
        return is_real(layer.inputs[0]) == is_real(layer.output)
    return layer is not None and isinstance(layer.descriptor, nn.QuantizeDescriptor | nn.DequantizeDescriptor)


def before_copies(value: Value) -> Value:
    """Where its numbers were made."""
    while converts(value.producer) or Trait.MOVES_DATA in value.made_by_traits:
        value = value.operands[0]
    return value


def row_length(value: Value) -> int:
    """Trailing axes of 1 do not count."""
    return next((size for size in reversed(value.shape) if size != 1), 1)


def is_one_row(value: Value) -> bool:
    """For each item of a batch."""
    return value.size == row_length(value) * (value.shape[0] if value.rank > 1 else 1)


def channel_axis(shape: Shape) -> int:
    """Of a map of rank 4, which tends to be square, or else to have fewer channels than columns."""
    return 1 if shape[1] != shape[2] and (shape[2] == shape[3] or shape[1] < shape[3]) else 3


def reads_tokens(network: Network) -> bool:
    return any(each.value.data_type.is_wide_integer for each in network.inputs)


def scoring_layer(value: Value) -> Layer | None:
    """The Softmax or the weighted layer that makes it, but for changes of type, layout, resolution and scale."""
    while layer := value.producer:
        is_softmax = isinstance(layer.descriptor, nn.SoftmaxDescriptor | nn.LogSoftmaxDescriptor)
        if is_softmax or Trait.WEIGHTED in layer.traits:
            return layer
        computed = sorted((each for each in layer.inputs if not each.is_constant), key=lambda each: -each.size)
        passes_on = layer.traits & (Trait.MOVES_DATA | Trait.UNARY | Trait.BINARY)
        if not (computed and (passes_on or isinstance(layer.descriptor, nn.ResizeDescriptor))):
            return None
        value, *others = computed
        # A residual sum, or a division by its own length.
        if any(other.size == value.size or value in ancestors([other]) for other in others):
            return None
    return None


def scores_classes(network: Network, value: Value) -> bool:
    """Whether each of its rows may be scores, of which the highest is the answer."""
    if not (is_real(value) and row_length(value) > 1 and (layer := scoring_layer(value))):
        return False
    # A detector has a score for each anchor, and each counts by itself. Among tokens, the best position is an answer.
    channels = layer.inputs[1].shape[layer.descriptor.channel_axis] if Trait.WEIGHTED in layer.traits else value.size
    return row_length(value) <= channels or reads_tokens(network)


class Piece(NamedTuple):
    """The elements of a tensor that one node has made, as a detector's boxes are, or its scores."""

    mask: Array
    makers: list[Value]

    @property
    def holds_shares(self) -> bool:
        """Whether it runs from 0 to 1, whatever the inputs."""
        return all(map(_holds_shares, self.makers))

    @property
    def is_weighted_sum(self) -> bool:
        layers = map(scoring_layer, self.makers)
        return all(layer and Trait.WEIGHTED in layer.traits for layer in layers)


def _holds_shares(value: Value) -> bool:
    is_sigmoid = value.made_by is not None and value.made_by.choice is nn.ActivationFunction.Sigmoid
    return is_sigmoid or isinstance(value.made_by, nn.SoftmaxDescriptor) or bounds(value).is_within(UNIT)


def _traced(value: Value, makers: dict[Value, int], depth: int = 0) -> Array:
    """The number of each element's maker, or one number for all. It adds to `makers`."""
    layer = value.producer
    if layer and converts(layer):
        return _traced(layer.inputs[0], makers, depth)
    joins = isinstance(value.made_by, nn.ConcatDescriptor | nn.StackDescriptor)
    if layer is None or depth > _DEEPEST or not (joins or Trait.MOVES_DATA in layer.traits):
        return np.array(makers.setdefault(value, len(makers)))
    operands = {each: _traced(each, makers, depth + 1) for each in dict.fromkeys(layer.inputs[: None if joins else 1])}
    if not joins and not operands[layer.inputs[0]].ndim:
        return operands[layer.inputs[0]]

    def operand(each: Value) -> Tensor:
        """Rows that are picked at run time are taken to be alike."""
        if each in operands:
            return Tensor(each.info.with_type(DataType.Signed64), np.broadcast_to(operands[each], each.shape))
        return each.constant or Tensor(each.info, np.zeros(each.shape, each.data_type.dtype))

    result = value.info.with_type(DataType.Signed64)
    return evaluate(layer.descriptor, list(map(operand, layer.inputs)), [result], exact_integers=True)[0]


def pieces_of(value: Value) -> list[Piece]:
    """Constants are left out."""
    makers: dict[Value, int] = {}
    numbers = np.broadcast_to(_traced(value, makers), value.shape)
    groups: dict[object, list[Value]] = {}
    for maker in (each for each in makers if not each.is_constant or len(makers) == 1):
        node = maker.producer and (maker.producer.origin.tensor or origin_by_name(maker.producer).tensor)
        groups.setdefault(node if len(makers) <= _MOST_PIECES else _holds_shares(maker), []).append(maker)
    pieces = (Piece(np.isin(numbers, [makers[each] for each in group]), group) for group in groups.values())
    return [piece for piece in pieces if piece.mask.any()] or [Piece(np.ones(value.shape, bool), [value])]


def slice_text(mask: Array) -> str:
    """The smallest slice that holds these elements, as in [:, 4:84]; nothing if that is the whole."""
    texts = []
    for axis, size in enumerate(mask.shape):
        (held,) = np.nonzero(mask.any(tuple(other for other in range(mask.ndim) if other != axis)))
        texts.append(":" if (held[0], held[-1]) == (0, size - 1) else f"{held[0]}:{held[-1] + 1}")
    return "" if set(texts) <= {":"} else f"[{', '.join(texts)}]"


def _step_behind(output: Value) -> float:
    """Of the quantised tensor that an output is, or is a float copy of."""
    while not output.info.is_scaled and (converts(output.producer) or Trait.MOVES_DATA in output.made_by_traits):
        output = output.operands[0]
    return output.quantization.scales[0] if output.quantization and output.info.is_scaled else 0


def swallowing_outputs(network: Network) -> Iterator[str]:
    """Warns of each whose one scale is too coarse for a piece of it, as for YOLO's scores beside its boxes."""
    for name, _, output in network.outputs:
        pieces = pieces_of(output) if (step := _step_behind(output)) else []
        spans = {each: 1 if _holds_shares(each) else np.ptp(bounds(each)) for piece in pieces for each in piece.makers}
        lost = [each for each, span in spans.items() if span < _FEWEST_STEPS * step]
        if 0 < len(lost) < len(spans):
            source = lost[0].producer.origin.location if lost[0].producer else "an input"
            yield (
                f"output {name!r} is rounded to steps of {step:.3g}, which swallows the channels from {source}, "
                f"which span only {spans[lost[0]]:.3g}; make them an output of their own with --cut-output, "
                "or keep that output in float"
            )
