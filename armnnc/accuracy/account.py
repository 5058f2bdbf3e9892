"""Sums up, sample by sample, how a file does on what is read from its source."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from msgspec.structs import replace

from armnnc.accuracy.choices import Choices, Marks
from armnnc.accuracy.floor import Floor
from armnnc.accuracy.intervals import decibels
from armnnc.accuracy.objects import Objects, as_table, lists_among
from armnnc.accuracy.readings import Classes, Numbers, Reading, Scores, Signal
from armnnc.accuracy.recognition import readings_of, readings_of_classes
from armnnc.accuracy.results import Figure, OutputAccuracy
from armnnc.network import Network, Value
from armnnc.network.tensor import Array
from armnnc.reference.evaluator import Tensors
from armnnc.reference.unrounded import as_real, as_stored

# Runs the file on one sample. Later layers read the given tensors in place of their own.
Run = Callable[[Tensors], Iterable[tuple[Value, Array]]]
# Gives the true class of each sample, for a model with so many classes, if they are known.
Labels = Callable[[int], Sequence[int] | None]
R = TypeVar("R", bound=Reading)

# Samples are read in blocks: of so many, or fewer if they have so many elements. The first says how they are read.
_BLOCK, _SMALLEST_BLOCK, _ELEMENTS = 64, 4, 1 << 22
_WORST_KEPT = 4


class Subject(NamedTuple):
    """Tensors that are read together. Those that follow the file's `own_picks` are compared as answers."""

    values: tuple[Value, ...]
    own_picks: bool = False


class Pairs(NamedTuple):
    """One sample: the file's array and the source's, for each subject."""

    number: int
    arrays: dict[Subject, tuple[Array, Array]]
    harm: float = 0
    snr_db: float | None = None


class Account:
    """`marks` has the values of the file that the source can show. `origin` is where the samples come from."""

    def __init__(self, network: Network, marks: Marks, origin: str = "data") -> None:
        self.network, self._marks, self._origin = network, marks, origin
        self.choices = choices = Choices(network, marks)
        self.subjects = {name: [Subject((each,)) for each in values] for name, values in choices.measured.items()}
        listed = lists_among([choices.outputs[name] for name in choices.chosen])
        for name, value in choices.outputs.items():
            if choices.is_class(value) or [value] == listed[:1]:
                self.subjects[name].insert(0, Subject((value,) if choices.is_class(value) else tuple(listed), True))
        self._subjects = list(dict.fromkeys(each for subjects in self.subjects.values() for each in subjects))
        # What `add` wants of the source.
        self.needs = list(dict.fromkeys([*choices.picks, *(value for each in self._subjects for value in each.values)]))
        self.samples = 0
        self._block = int(np.clip(_ELEMENTS // (1 + sum(each.size for each in self.needs)), _SMALLEST_BLOCK, _BLOCK))
        self._waiting: list[Pairs] = []
        self._readings: dict[Subject, list[Reading]] = {}
        self._worst: list[Pairs] = []

    def add(self, want: Mapping[Value, Array], own: Mapping[Value, Array], run: Run | None = None) -> None:
        """`own` has the tensors of the file's own run. It is `run` again if the source has picked otherwise."""
        picks = {value: as_stored(value, want[value]) for value in self.choices.picks if value in want}
        on_picks = own
        if run and not all(np.array_equal(own[value], array) for value, array in picks.items()):
            on_picks = {value: array for value, array in run(picks) if value in own}
        arrays = {}
        for subject in self._subjects:
            if all(value in want for value in subject.values):
                sides = (own if subject.own_picks else on_picks, want)
                got, wanted = ([as_real(value, side[value]) for value in subject.values] for side in sides)
                is_list = subject.own_picks and not self.choices.is_class(subject.values[0])
                arrays[subject] = (as_table(got), as_table(wanted)) if is_list else _finite(got[0], wanted[0])
        self._waiting.append(Pairs(self.samples, arrays))
        self.samples += 1
        if len(self._waiting) == self._block:
            self._read()

    def _recognise(self, seen: Mapping[Subject, Array]) -> None:
        plain = {subject.values[0]: block for subject, block in seen.items() if not subject.own_picks}
        found = readings_of(self.network, plain, are_real=self._origin != "generated")
        for subject in seen:
            value = subject.values[0]
            if subject.own_picks:
                self._readings[subject] = readings_of_classes(value) if self.choices.is_class(value) else [Objects()]
                continue
            self._readings[subject] = found[value]
            # A few samples say little about how much a few numbers vary, and calibration has seen more of these data.
            record = self.network.record.int8 if self._origin == "held_out" else None
            known = record.variances.get(self.names_of(value)[0], ()) if record else ()
            for each in found[value]:
                if isinstance(each, Signal) and each.is_by_element and len(known) == value.size:
                    each.known = float(np.dot(known, each.mask.ravel()))

    def _read(self) -> None:
        block, self._waiting = self._waiting, []
        if not block:
            return
        subjects = [subject for subject in self._subjects if all(subject in each.arrays for each in block)]
        got, want = ({s: np.stack([each.arrays[s][side] for each in block]) for s in subjects} for side in (0, 1))
        harms, noises = np.zeros((2, len(block)))
        with np.errstate(all="ignore"):
            if not self._readings:
                self._recognise(want)
            for subject in subjects:
                for reading in self._readings.get(subject, ()):
                    harm = reading.add(got[subject], want[subject])
                    harms += harm
                    noises = np.maximum(noises, harm if isinstance(reading, Numbers) else 0)
        judged = (
            each._replace(harm=harm, snr_db=decibels(1, noise)) for each, harm, noise in zip(block, harms, noises)
        )
        self._worst = sorted([*self._worst, *(each for each in judged if each.harm)], key=lambda each: -each.harm)
        del self._worst[_WORST_KEPT:]

    @property
    def readings(self) -> dict[Subject, list[Reading]]:
        """To ask for them settles how the samples are read."""
        self._read()
        return self._readings

    def of_kind(self, kind: type[R]) -> Iterator[tuple[Value, R]]:
        for subject, readings in self.readings.items():
            yield from ((subject.values[0], each) for each in readings if isinstance(each, kind))

    @property
    def worst_samples(self) -> list[Pairs]:
        self._read()
        return self._worst

    def names_of(self, value: Value) -> list[str]:
        """The first in a file is among those in the draft that it was made from."""
        return [
            *(name for name, output in self.choices.outputs.items() if output is value),
            *self._marks.get(value, ()),
        ]

    def seeds(self, tensors: Tensors, rng: np.random.Generator) -> Tensors:
        """For backpropagation in that run. `output_noise` is then on average the sum of each part's share of noise."""
        seeds: Tensors = {}
        for value, part in self.parts():
            if not value.is_constant:
                seeds[value] = part.seed(tensors[value], rng) + seeds.get(value, 0)
        return seeds

    def parts(self) -> Iterator[tuple[Value, Numbers]]:
        return self.of_kind(Numbers)  # type: ignore[type-abstract]

    def _figures(self, name: str, labels: Labels | None) -> Iterator[Figure]:
        subjects = self.subjects[name]
        # The classes of an ArgMax are those of its scores.
        has_classes = bool(subjects) and subjects[0].own_picks and self.choices.is_class(subjects[0].values[0])
        for subject in subjects:
            value = subject.values[0]
            tensor = None if value is self.choices.outputs[name] else self.names_of(value)[0]
            for reading in self.readings.get(subject, ()):
                if tensor is None or isinstance(reading, Numbers) or not has_classes:
                    yield from (replace(figure, tensor=tensor) for figure in reading.figures())
                is_classifier = isinstance(reading, Classes) and reading.name == "top1_agreement" and reading.length
                if is_classifier and isinstance(reading, Classes) and labels and (true := labels(reading.length)):
                    yield from reading.against(true)

    def outputs(self, floor: Floor, labels: Labels | None = None) -> list[OutputAccuracy]:
        def judged(name: str) -> list[Figure]:
            return [replace(figure, standing=floor.standing(figure)) for figure in self._figures(name, labels)]

        return [OutputAccuracy.of(name, judged(name)) for name in self.subjects]

    def lacking(self, floor: Floor, *, with_faint_scores: bool = False, less_for_boxes: float = 0) -> float:
        """The decibels that the worst figure lacks."""
        scores = [each for _, each in self.of_kind(Scores)]
        figures = [figure for name in self.subjects for figure in self._figures(name, None)]
        figures += [figure for each in scores if with_faint_scores for figure in each.faint_figures()]
        boxes = {figure for _, each in self.of_kind(Signal) if each.is_box for figure in each.figures()}
        excused = (less_for_boxes * (replace(figure, tensor=None) in boxes) for figure in figures)
        return max((floor.lacking(figure) - less for figure, less in zip(figures, excused)), default=-np.inf)


def _finite(got: Array, want: Array) -> tuple[Array, Array]:
    """Where the source has no number, there is no error unless the file has a number."""
    if want.dtype.kind != "f" or (is_finite := np.isfinite(want)).all():
        return got, want
    return np.where(is_finite, got, 0), np.where(is_finite, want, 0)
