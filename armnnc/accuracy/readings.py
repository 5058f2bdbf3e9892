"""The ways in which a user reads a tensor. Each takes blocks of samples, along a first axis, and gives figures."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from math import erfc, inf, sqrt
from typing import NamedTuple

import numpy as np

from armnnc.accuracy import intervals
from armnnc.accuracy.results import Figure
from armnnc.accuracy.structure import slice_text
from armnnc.network import Value
from armnnc.network.tensor import Array

# The thresholds that hosts usually hold a score against. To end just on the other side of one is a near tie.
CONFIDENT, _SURE, _NEAR_TIE = 0.25, 0.5, 0.1
_MOST_MARGINS = 4096
# The error of a margin is measured on each pair of so many leading classes. One pair in a dozen samples is 3 dB off.
_LEADERS = 6


class View(NamedTuple):
    """What a user sees in one sample: in words, as boxes [left, top, right, bottom], or as a class for each pixel."""

    text: str = ""
    boxes: Array | None = None
    classes: Array | None = None


class Reading(ABC):
    def __init__(self) -> None:
        self._tallies: list[Array] = []

    @abstractmethod
    def _tally(self, got: Array, want: Array) -> Sequence[Array]:
        """Columns, with a number for each sample. The first is the harm, and the second what that is a share of."""

    @abstractmethod
    def figures(self) -> Iterator[Figure]: ...

    def add(self, got: Array, want: Array) -> Array:
        """Gives the harm to each sample, as a share of what the average one has."""
        self._tallies.append(np.array(self._tally(got, want), np.float64))
        harm, whole = self._tallies[-1][:2]
        return np.asarray(harm / (whole.mean() or 1))

    @property
    def _columns(self) -> Array:
        return np.concatenate(self._tallies, 1)

    def view(self, array: Array) -> View:
        return View()


def share_figure(name: str, misses: Array, totals: Array, part: str = "") -> Iterator[Figure]:
    if totals.any():
        yield Figure(name, *intervals.share(totals - misses, totals), round(totals.sum()), round(misses.sum()), part)


class Numbers(Reading):
    """The elements under a mask, whose error is noise beside a signal."""

    def __init__(self, mask: Array) -> None:
        super().__init__()
        self.mask = mask

    @abstractmethod
    def seed(self, array: Array, rng: np.random.Generator) -> Array:
        """Random signs, whose product with an error in `array` has on average the share of noise for its square."""

    def _signs(self, rng: np.random.Generator) -> Array:
        return rng.choice(np.array([-1, 1], np.float32), self.mask.shape)


class Signal(Numbers):
    """The signal is what varies: it is measured from the mean along the `axes` of [sample, row, element], or from 0.

    It counts as `gain` times its energy, and in each sample as at least `least`.
    """

    def __init__(self, mask: Array, axes: tuple[int, ...], row: int = 1, *, least: float = 0, gain: float = 1) -> None:
        super().__init__(mask)
        self._axes, self._row, self._least, self._gain = axes, row, least, gain
        self._taken = slice(None) if mask.all() else np.flatnonzero(mask)
        # The first block's mean, and the sum of all distances from it.
        self._centre: Array | None = None
        self._drift: Array = np.zeros(())
        # The energy of the average sample, if more samples than these have shown it.
        self.known: float | None = None
        # Whether it belongs to the anchors of a detector's scores.
        self.is_box = False

    @property
    def is_by_element(self) -> bool:
        return self._axes == (0,)

    def _rows(self, block: Array) -> Array:
        rows = block.reshape(len(block), -1)[:, self._taken].reshape(len(block), -1, self._row).astype(np.float64)
        return np.asarray(rows - rows.mean(2, keepdims=True) if self._axes == (2,) else rows)

    def _tally(self, got: Array, want: Array) -> Sequence[Array]:
        signal = self._rows(want)
        errors = self._rows(got) - signal
        if 0 in self._axes:
            self._centre = signal.mean(self._axes, keepdims=True) if self._centre is None else self._centre
            signal -= self._centre
            self._drift = self._drift + signal.sum(self._axes, keepdims=True)
        noises, signals = (np.einsum("srn,srn->s", each, each) for each in (errors, signal))
        return np.nan_to_num(noises, nan=inf, posinf=inf), np.maximum(signals, self._least), signals

    @property
    def _signals(self) -> Array:
        """About the mean of all the samples, and with Bessel's correction."""
        signals = self._columns[2]
        if self.known is not None:
            return np.full(len(signals), self.known)
        terms = len(signals) * np.count_nonzero(self.mask) / self._drift.size
        if 0 not in self._axes or not signals.any():
            return np.asarray(signals)
        return np.asarray(signals * (1 - intervals.energy(self._drift) / terms / signals.sum()) * terms / (terms - 1))

    def figures(self) -> Iterator[Figure]:
        if (noises := self._columns[0]).any():
            ratio = intervals.ratio_in_decibels(np.maximum(self._gain * self._signals, self._least), noises)
            yield Figure("snr_db", *ratio, len(noises), part=slice_text(self.mask))

    def seed(self, array: Array, rng: np.random.Generator) -> Array:
        seed = np.zeros(self.mask.size, np.float32)
        energy = max(self._gain * float(self._signals.mean()), self._least)
        seed[self._taken] = self._rows(self._signs(rng)[None]).ravel() / sqrt(energy or inf)
        return seed.reshape(self.mask.shape)


class Directions(Reading):
    """Embeddings, which are compared by their cosines."""

    def __init__(self, length: int) -> None:
        super().__init__()
        self._length = length

    def _tally(self, got: Array, want: Array) -> Sequence[Array]:
        got, want = (side.astype(np.float64).reshape(len(side), -1, self._length) for side in (got, want))
        cosines = (got * want).sum(2) / np.linalg.norm(got, axis=2) / np.linalg.norm(want, axis=2)
        # A row of zeros has no direction to keep.
        has_direction = want.any(2)
        return ((1 - np.nan_to_num(cosines).clip(-1, 1)) * has_direction).sum(1), has_direction.sum(1)

    def figures(self) -> Iterator[Figure]:
        losses, rows = self._columns
        if rows.any():
            yield Figure("cosine", *intervals.mean(1 - losses[rows > 0] / rows[rows > 0], (-1, 1)), round(rows.sum()))


class Classes(Reading):
    """Rows of so many scores, of which the highest is the answer; or without a `length`, the answers themselves."""

    def __init__(self, name: str = "top1_agreement", length: int = 0) -> None:
        super().__init__()
        self.name, self.length = name, length

    def _answers(self, block: Array) -> Array:
        return block.reshape(len(block), -1, self.length).argmax(2) if self.length else block.reshape(len(block), -1)

    def _tally(self, got: Array, want: Array) -> Sequence[Array]:
        ours, theirs = self._answers(got), self._answers(want)
        return (ours != theirs).sum(1), np.full(len(ours), ours.shape[1]), ours[:, 0], theirs[:, 0]

    def figures(self) -> Iterator[Figure]:
        return share_figure(self.name, *self._columns[:2])

    def against(self, labels: Sequence[int]) -> Iterator[Figure]:
        """With the true class of each sample."""
        _, answers, ours, theirs = self._columns
        if len(labels) == answers.sum():
            yield from share_figure("top1_accuracy", ours != labels, answers)
            yield from share_figure("source_top1_accuracy", theirs != labels, answers)

    def view(self, array: Array) -> View:
        answers = self._answers(array[None])[0].astype(int)
        shown = np.array2string(answers, threshold=8, separator=", ").strip("[]")
        return View(f"{'token' if self.name == 'next_token_agreement' else 'class'} {shown}")


class Logits(Classes):
    """Their margins, each the lead of a row's best over the runner-up, show more than a count of few answers can."""

    def __init__(self, name: str, length: int) -> None:
        super().__init__(name, length)
        self._margins: list[float] = []
        self._errors: list[float] = []
        self._variances: list[float] = []

    def _leaders(self, array: Array) -> Array:
        count = min(_LEADERS, self.length)
        return np.argpartition(-array.reshape(-1, self.length), range(count))[:, :count]

    def _tally(self, got: Array, want: Array) -> Sequence[Array]:
        if len(self._margins) < _MOST_MARGINS:
            leaders = self._leaders(want)
            ours, theirs = (np.take_along_axis(side.reshape(-1, self.length), leaders, 1) for side in (got, want))
            margins = theirs[:, :2] @ [1, -1]
            self._margins += margins[margins > 0].tolist()
            self._errors += (2 * np.var(ours - theirs, axis=1, ddof=1)).tolist()
            self._variances += want.reshape(-1, self.length).var(1).tolist()
        return super()._tally(got, want)

    @property
    def margin_error(self) -> float:
        """The mean of its squares."""
        return float(np.mean(self._errors))

    def bearable(self, overtaken: float, most_db: float) -> float:
        """The `margin_error` at which that share of the answers changes, if errors are normal.

        Coordinates can look like scores, and have near ties that nobody minds. So it asks for at most `most_db`.
        """
        if not self._margins:
            return inf

        def changes_too_many(error: float) -> bool:
            return sum(erfc(margin / error / sqrt(2)) / 2 for margin in self._margins) > overtaken * len(self._margins)

        errors = np.geomspace(min(self._margins) / 4, max(self._margins), 256).tolist()
        error = errors[max(bisect_left(errors, True, key=changes_too_many) - 1, 0)]
        return float(max(error**2, 2 * 10 ** (-most_db / 10) * np.mean(self._variances)))

    def seed(self, array: Array, rng: np.random.Generator) -> Array:
        """The gradient of a random sum of the leaders' margins, whose square is on average their `margin_error`."""
        leaders = self._leaders(array)
        seed = np.zeros((len(leaders), self.length), np.float32)
        weights = rng.standard_normal(leaders.shape)
        weights -= weights.mean(1, keepdims=True)
        weights *= sqrt(2 / len(leaders)) / np.linalg.norm(weights, axis=1, keepdims=True)
        np.put_along_axis(seed, leaders, weights, 1)
        return seed.reshape(array.shape)


def falls_short(score: Array, wanted: Array) -> Array:
    """Whether it is clearly below a threshold that the `wanted` one reaches."""
    is_below = ~(score >= np.where(wanted >= _SURE, _SURE, CONFIDENT) - _NEAR_TIE)
    return np.asarray((wanted >= CONFIDENT) & is_below)


def count_figures(kind: str, lost: Array, wanted: Array, invented: Array) -> Iterator[Figure]:
    yield from share_figure(f"{kind}_kept", lost, wanted)
    yield from share_figure(f"{kind}_confirmed", invented, wanted - lost + invented)


class Scores(Numbers):
    """Those of a detector or a tagger: nearly all are faint, and only the few confident ones are read."""

    def __init__(self, mask: Array, makers: Sequence[Value], *, are_logits: bool) -> None:
        super().__init__(mask)
        self.makers, self.are_logits = makers, are_logits

    def shares(self, array: Array) -> Array:
        """From 0 to 1, and 0 outside its mask."""
        return np.where(self.mask, np.exp(-np.logaddexp(0, -array)) if self.are_logits else array, 0)

    def _tally(self, got: Array, want: Array) -> Sequence[Array]:
        ours, theirs = (self.shares(side).reshape(len(side), -1) for side in (got, want))
        squares, is_read = np.nan_to_num(np.square(ours - theirs), nan=1), np.fmax(ours, theirs) >= CONFIDENT
        noises, signals = ((each * is_read).sum(1) for each in (squares, np.square(np.maximum(theirs, _SURE))))
        counts = falls_short(ours, theirs), theirs >= CONFIDENT, falls_short(theirs, ours)
        return noises, signals, *(each.sum(1) for each in (*counts, squares, np.square(theirs)))

    @property
    def has_seen_any(self) -> bool:
        return bool(self._columns[3].any())

    def figures(self) -> Iterator[Figure]:
        noises, signals, lost, wanted, invented, _, _ = self._columns
        yield from count_figures("scores", lost, wanted, invented)
        if noises.any():
            has_any = signals > 0
            # One or two scores show too little to fail on a near tie.
            ratio = intervals.ratio_in_decibels(signals[has_any] / min(signals.sum(), 1), noises[has_any])
            yield Figure("snr_db", *ratio, int(has_any.sum()), part="the confident scores")

    def faint_figures(self) -> Iterator[Figure]:
        """Where none is confident, the relative error of the best shows what a confident one would have."""
        *_, noises, signals = self._columns
        if noises.any():
            yield Figure("snr_db", *intervals.ratio_in_decibels(signals, noises), len(noises))

    def seed(self, array: Array, rng: np.random.Generator) -> Array:
        shares = self.shares(array)
        slopes = shares * (1 - shares) if self.are_logits else self.mask
        return np.asarray(self._signs(rng) * slopes / sqrt(self._columns[-1].mean() or inf), np.float32)

    def view(self, array: Array) -> View:
        shares = self.shares(array)
        return View(f"confident scores: {np.count_nonzero(shares >= CONFIDENT)}, the best {shares.max():.2f}")


class Pixels(Reading):
    """A segmentation: scores for the classes along an axis of the tensor, or without one, the classes themselves."""

    def __init__(self, axis: int | None = None) -> None:
        super().__init__()
        self._axis = axis
        # For each class, its intersection over union in each sample that has it.
        self._overlaps: dict[int, list[float]] = {}

    def classes(self, block: Array) -> Array:
        """One score is for the foreground."""
        if self._axis is None:
            return block.astype(int)
        axis = 1 + self._axis
        return np.asarray(block.argmax(axis) if block.shape[axis] > 1 else block.take(0, axis) >= _SURE, int)

    def _tally(self, got: Array, want: Array) -> Sequence[Array]:
        ours, theirs = (self.classes(side).reshape(len(side), -1) for side in (got, want))
        for one, other in zip(ours, theirs):
            count = max(one.max(), other.max()) + 1
            shared = np.bincount(one[one == other], minlength=count)
            joined = np.bincount(one, minlength=count) + np.bincount(other, minlength=count) - shared
            # A class that has only a few pixels may come and go with any rounding.
            for label in np.flatnonzero(joined > len(one) / 500).tolist():
                self._overlaps.setdefault(label, []).append(shared[label] / joined[label])
        return (ours != theirs).sum(1), np.full(len(ours), ours.shape[1])

    def figures(self) -> Iterator[Figure]:
        yield from share_figure("pixel_agreement", *self._columns)
        for label, overlaps in sorted(self._overlaps.items()):
            yield from share_figure("class_overlap", 1 - np.array(overlaps), np.ones(len(overlaps)), f"class {label}")

    def view(self, array: Array) -> View:
        classes = self.classes(array[None])
        classes = classes.reshape(-1, *classes.squeeze().shape[-2:])[0]
        labels, counts = np.unique(classes, return_counts=True)
        largest = (f"class {labels[each]} {counts[each] / classes.size:.0%}" for each in np.argsort(-counts)[:4])
        return View(", ".join(largest), classes=classes)
