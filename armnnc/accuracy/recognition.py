"""Which readings a tensor gets, from the layers before it and from the source's values on the first samples."""

from collections.abc import Iterator, Mapping
from math import log, sqrt

import numpy as np

from armnnc.accuracy.readings import CONFIDENT, Classes, Directions, Logits, Pixels, Reading, Scores, Signal
from armnnc.accuracy.structure import (
    Piece,
    channel_axis,
    is_one_row,
    pieces_of,
    reads_tokens,
    row_length,
    scores_classes,
    scoring_layer,
)
from armnnc.network import Network, Value
from armnnc.network.tensor import Array

_SMALLEST_VOCABULARY, LONG_ROW, _SMALLEST_SIDE = 100, 32, 8
# The highest of n normal numbers lies about sqrt(2 ln n) deviations above their mean. In a row of coordinates it lies
# less far than this share of that, and among a trained classifier's scores further than the second.
_MAY_WIN, _WINS_CLEARLY = 0.75, 1.1
# Confident scores are rare if at most this share are. It takes so many scores to tell.
_RARE, _FEWEST_SCORES = 0.15, 16
# A detector's typical logit is below the first, and a confident one above the second.
_FAINT_LOGIT, _CONFIDENT_LOGIT = -2, log(CONFIDENT / (1 - CONFIDENT))
# An error of a hundredth in a probability is 20 dB below this, whatever varies.
_LEAST_SPREAD_OF_SHARES = 0.1
# Channels are judged apart where their spreads have a gap of this factor. It takes so many numbers to know a spread.
_GAP, _FEWEST_SIGHTINGS = 10, 8
# With fewer samples, the mean of each element is too rough to take away.
_FEWEST_FOR_A_MEAN = 4
# A fixed pattern makes a signal at most so many times as strong. One far stronger than what varies is an offset.
_MOST_GAIN, _MERE_OFFSET = 10, 1e4
# In a segmentation, this share of the pixels outside the commonest class have their neighbour's class.
_COHERENT = 0.75


def readings_of(network: Network, seen: Mapping[Value, Array], *, are_real: bool) -> dict[Value, list[Reading]]:
    """`seen` has samples along the first axes. They `are_real` unless they come from generated inputs."""
    tensors = {value: _Recognition(network, value, block, are_real=are_real) for value, block in seen.items()}
    pieces = [(each, piece) for each in tensors.values() for piece in each.pieces]
    # A detector has scores and other numbers for the same anchors. Only that tells its logits from any low numbers.
    scored = {each.anchors for each, piece in pieces if each.scores_in(piece) is not None}
    boxed = {each.anchors for each, piece in pieces if each.scores_in(piece) is None and not piece.holds_shares}
    return {value: list(each.readings(of_detector=each.anchors in scored & boxed)) for value, each in tensors.items()}


def readings_of_classes(value: Value) -> list[Reading]:
    """For the result of an ArgMax."""
    sides = [size for size in value.shape if size > 1]
    return [Pixels() if len(sides) > 1 and min(sides[-2:]) >= _SMALLEST_SIDE else Classes()]


def _lead(rows: Array) -> float:
    """Of the typical row's highest number, as a share of that among normal ones."""
    leads = (rows.max(1) - rows.mean(1)) / np.maximum(rows.std(1), 1e-30)
    return float(np.median(leads)) / sqrt(2 * log(rows.shape[1]))


def _other_axes(array: Array, axis: int) -> tuple[int, ...]:
    return tuple(other for other in range(array.ndim) if other != axis)


class _Recognition:
    def __init__(self, network: Network, value: Value, seen: Array, *, are_real: bool) -> None:
        self._network, self._value, self._seen = network, value, seen
        self._has_means = are_real and len(seen) >= _FEWEST_FOR_A_MEAN and bool((seen != seen[0]).any())
        self.pieces = pieces_of(value)
        # Their number, if it has any.
        self.anchors = (
            value.size // value.shape[channel_axis(value.shape)] if value.rank == 4 else max(value.shape, default=1)
        )

    def readings(self, *, of_detector: bool) -> Iterator[Reading]:
        """A tensor of several pieces is no row of classes, no embedding and no segmentation."""
        value, (piece, *others) = self._value, self.pieces
        has_scores = self.scores_in(piece) is not None and piece.holds_shares
        if not (others or of_detector) and (pixels := self._as_segmentation(piece)):
            yield from (pixels, self._signal(piece, piece.mask))
        elif others or of_detector or has_scores:
            yield from self._of_pieces(of_detector=of_detector)
        elif scores_classes(self._network, value) and (readings := self._as_classes(piece)):
            yield from readings
        elif self._is_embedding():
            yield from (Directions(row_length(value)), self._signal(piece, piece.mask))
        else:
            yield from self._of_pieces()

    def _of_pieces(self, *, of_detector: bool = False) -> Iterator[Reading]:
        scores: dict[bool, list[Piece]] = {}
        for piece in self.pieces:
            if (of_detector or piece.holds_shares) and (mask := self.scores_in(piece)) is not None:
                scores.setdefault(not piece.holds_shares, []).append(piece._replace(mask=mask))
            elif piece.holds_shares:
                yield self._signal(piece, piece.mask)
            else:
                yield from (self._signal(piece, each, is_box=of_detector) for each in self._by_spread(piece.mask))
        for are_logits, alike in scores.items():
            makers = [maker for piece in alike for maker in piece.makers]
            yield Scores(np.any([piece.mask for piece in alike], 0), makers, are_logits=are_logits)

    def _signal(self, piece: Piece, mask: Array, *, is_box: bool = False) -> Signal:
        least = np.count_nonzero(mask) * _LEAST_SPREAD_OF_SHARES**2 if piece.holds_shares else 0
        taken = self._seen[:, mask].astype(np.float64)
        if not self._has_means:
            signal = Signal(mask, (0, 1) if taken.size >= LONG_ROW and np.ptp(taken) else (), least=least)
        else:
            signal = Signal(mask, (0,), least=least, gain=self._gain(mask, by_channel=not is_box))
        signal.is_box = is_box
        return signal

    def _gain(self, mask: Array, *, by_channel: bool) -> float:
        """A pattern over positions, such as anchors or the mean face, is read along with what varies about it."""
        shape, means = self._value.shape, self._seen.mean(0, np.float64)
        if by_channel and not is_one_row(self._value):
            others = _other_axes(mask, channel_axis(shape) if len(shape) == 4 else len(shape) - 1)
            means = means - (means * mask).sum(others, keepdims=True) / np.maximum(mask.sum(others, keepdims=True), 1)
        if np.count_nonzero(mask) < LONG_ROW:
            return 1
        # The mean of a few samples has some of their variation in it, which is no pattern.
        ratio = 1 + means[mask].var() / self._seen[:, mask].var(0, np.float64, ddof=1).mean() - 1 / len(self._seen)
        return float(np.fmin(np.fmax(np.fmin(ratio, _MERE_OFFSET / ratio), 1), _MOST_GAIN))

    def _is_embedding(self) -> bool:
        value = self._value
        return row_length(value) >= LONG_ROW and (value.shape[-1] > 1 if value.rank == 3 else is_one_row(value))

    def _as_classes(self, piece: Piece) -> list[Reading]:
        value, length = self._value, row_length(self._value)
        rows = self._seen.reshape(-1, length)
        is_softmax = not piece.is_weighted_sum
        are_tokens = reads_tokens(self._network) and value.rank == 3 and length >= _SMALLEST_VOCABULARY
        lead = _lead(rows) if length >= LONG_ROW else _MAY_WIN
        # An embedding may have one outlying element, which always wins.
        is_clear = is_softmax or (lead >= _WINS_CLEARLY and (len(rows) == 1 or bool(np.ptp(rows.argmax(1)))))
        if not (
            (is_clear and value.rank <= 3) or ((is_one_row(value) or are_tokens) and (is_clear or lead >= _MAY_WIN))
        ):
            return []
        name = "next_token_agreement" if are_tokens else "top1_agreement"
        # In a probability, a change of the answer shows in the signal-to-noise ratio.
        classes = Classes(name, length) if piece.holds_shares else Logits(name, length)
        if is_clear or are_tokens:
            return [classes, Signal(piece.mask, (2,), length)]
        if length >= LONG_ROW:
            return [classes, Directions(length), self._signal(piece, piece.mask)]
        return [classes, *self._of_pieces()]

    def _softmax_axis(self, mask: Array) -> int | None:
        for axis in reversed(range(mask.ndim)):
            if mask.shape[axis] > 1 and np.allclose((self._seen[0] * mask).sum(axis)[mask.any(axis)], 1, atol=0.02):
                return axis
        return None

    def _as_segmentation(self, piece: Piece) -> Pixels | None:
        shape = self._value.shape
        if len(shape) != 4 or not scoring_layer(self._value):
            return None
        axis = (piece.holds_shares and self._softmax_axis(piece.mask)) or channel_axis(shape)
        pixels = Pixels(axis)
        classes = pixels.classes(self._seen)
        if min(classes.shape[-2:]) < _SMALLEST_SIDE or (shape[axis] == 1 and not piece.holds_shares):
            return None
        is_foreground = classes[..., 1:] != np.bincount(classes.ravel()).argmax()
        is_coherent = is_foreground.any() and (np.diff(classes) == 0)[is_foreground].mean() >= _COHERENT
        if shape[axis] == 1:
            return pixels if is_coherent and np.mean(np.abs(self._seen - 0.5) > 0.25) > 0.75 else None
        if piece.holds_shares:
            is_softmax = self._softmax_axis(piece.mask) == axis
            return pixels if is_softmax and (is_coherent or self.scores_in(piece) is None) else None
        # The colours of a picture rise and fall together.
        return pixels if is_coherent and self._seen.var(1 + axis).mean() > self._seen.var() / 2 else None

    def scores_in(self, piece: Piece) -> Array | None:
        """The elements among which confident scores are rare, without a Softmax's class for the background."""
        mask, seen = piece.mask, self._seen
        if np.count_nonzero(mask) < _FEWEST_SCORES:
            return None
        if not piece.holds_shares:
            logits = seen[:, mask]
            are_rare = np.mean(logits >= _CONFIDENT_LOGIT) <= _RARE and np.mean(logits < _FAINT_LOGIT) > 0.5
            return mask if are_rare and piece.is_weighted_sum else None
        if (axis := self._softmax_axis(mask)) is None:
            return mask if np.mean(seen[:, mask] >= CONFIDENT) <= _RARE else None
        if mask.any(axis).sum() < _FEWEST_SCORES:
            return None
        totals = (seen.mean(0) * mask).sum(_other_axes(mask, axis), keepdims=True)
        foreground = mask & (totals < totals.max())
        rows = ((seen * foreground).max(1 + axis) >= CONFIDENT)[:, mask.any(axis)]
        return np.asarray(foreground) if totals.max() > totals.sum() / 2 and rows.mean() <= _RARE else None

    def _by_spread(self, mask: Array) -> list[Array]:
        """One layer may give both boxes and scores. Its channels lie along the axis that has the widest gap."""
        seen, widest, found = self._seen.astype(np.float64), float(_GAP), [mask]
        variances = seen.var(0) if self._has_means else np.square(seen).mean(0)
        for axis in range(mask.ndim):
            counts, others = mask.sum(_other_axes(mask, axis), keepdims=True), _other_axes(mask, axis)
            spreads = np.sqrt((variances * mask).sum(others, keepdims=True) / np.maximum(counts, 1))
            # A channel that hardly moves at all is dead.
            live = np.sort(spreads[spreads > 1e-6 * spreads.max()])
            gaps = live[1:] / live[:-1]
            if gaps.max(initial=0) > widest and len(seen) * counts.max() >= _FEWEST_SIGHTINGS:
                groups = np.searchsorted(live[1:][gaps > _GAP], np.where(spreads < live[0], live[-1], spreads), "right")
                widest, found = gaps.max(), [mask & (groups == each) for each in np.unique(groups)]
        return found
