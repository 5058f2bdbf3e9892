"""What an output's numbers mean to the user, as far as the layers before it tell."""

import re
from enum import Enum, auto

import numpy as np

from armnnc import network as nn
from armnnc.network import Layer, Network, Trait, Value
from armnnc.network.graph import ancestors
from armnnc.network.tensor import Array

_EMBEDDING_NAME = re.compile(r"embed|feature|pooler|hidden", re.I)
_SMALLEST_VOCABULARY, _SHORTEST_EMBEDDING, _SHORTEST_TO_TELL = 100, 32, 32


class Answer(Enum):
    # One row of scores for each sample, whose highest is the answer.
    CLASS = auto()
    # One row of scores for each token that was read.
    NEXT_TOKEN = auto()
    # Rows whose directions are compared.
    EMBEDDING = auto()


def row_length(value: Value) -> int:
    """Trailing axes of 1 do not count."""
    return next((size for size in reversed(value.shape) if size != 1), 1)


def have_winners(rows: Array) -> bool:
    """Coordinates come from a dense layer as scores do, but in a long row of them the highest does not stand out.

    The highest of n normal numbers lies about sqrt(2 ln n) deviations above their mean, and a class's further.
    """
    if rows.shape[1] < _SHORTEST_TO_TELL:
        return True
    least = 0.75 * np.sqrt(2 * np.log(rows.shape[1]))
    return bool(np.mean(rows.max(1) - rows.mean(1) >= least * rows.std(1)) >= 0.5)


def _scoring_layer(value: Value) -> Layer | None:
    """The Softmax or the weighted layer that makes it, but for changes of type, layout and scale."""
    while layer := value.producer:
        is_softmax = isinstance(layer.descriptor, nn.SoftmaxDescriptor | nn.LogSoftmaxDescriptor)
        if is_softmax or Trait.WEIGHTED in layer.traits:
            return layer
        computed = sorted((each for each in layer.inputs if not each.is_constant), key=lambda each: -each.size)
        if not (computed and layer.traits & (Trait.MOVES_DATA | Trait.UNARY | Trait.BINARY)):
            return None
        value, *others = computed
        # A residual sum, or a division by its own length.
        if any(other.size == value.size or value in ancestors([other]) for other in others):
            return None
    return None


def _scores_positions(layer: Layer, length: int) -> bool:
    """Whether a row has more scores than the layer has channels, as a detector's has one for each anchor."""
    return Trait.WEIGHTED in layer.traits and length > layer.inputs[1].shape[layer.descriptor.channel_axis]


def answer_in(network: Network, name: str, value: Value) -> Answer | None:
    if not (value.data_type.is_float or value.info.is_scaled) or (length := row_length(value)) < 2:
        return None
    is_one_row = value.size == length * (value.shape[0] if value.rank > 1 else 1)
    if (layer := _scoring_layer(value)) and not _EMBEDDING_NAME.search(name):
        reads_tokens = any(each.value.data_type.is_wide_integer for each in network.inputs)
        if reads_tokens and value.rank == 3 and length >= _SMALLEST_VOCABULARY:
            return Answer.NEXT_TOKEN
        # Among tokens the best position is an answer, as in question answering. Each anchor is judged by itself.
        return Answer.CLASS if is_one_row and (reads_tokens or not _scores_positions(layer, length)) else None
    is_column = value.rank == 3 and value.shape[-1] == 1 and not _EMBEDDING_NAME.search(name)
    has_rows = (is_one_row or value.rank == 3) and not is_column
    return Answer.EMBEDDING if has_rows and length >= _SHORTEST_EMBEDDING else None
