"""One sample with the source's tensors on it, and the shape of a check that looks at it."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from armnnc.accuracy.record import as_equalized
from armnnc.network import DataType, Value
from armnnc.network.record import Int8Record
from armnnc.network.tensor import UNSCALED, Array
from armnnc.parsers.traits import OpTrait
from armnnc.reference.evaluator import Tensors
from armnnc.reference.numbers import FLOAT16_MAX
from armnnc.reference.unrounded import as_real, as_stored
from armnnc.target.bindings import overflows_copy
from armnnc.verification.findings import Findings
from armnnc.verification.judges.figures import Gap
from armnnc.verification.judges.rules import has_rule
from armnnc.verification.judges.tolerance import Mode, Standards
from armnnc.verification.pairing.clamps import limit_operands
from armnnc.verification.pairing.pairs import Pair, Pairing
from armnnc.verification.pairing.regions import Region
from armnnc.verification.source.runtime import SourceTensors

# Gives the region of each paired value, if these values are fed.
Regions = Callable[[frozenset[Value]], dict[Value, Region]]
WIDE = -1
# The types that Arm NN lacks, and those that stand in for them.
_NARROWED = {"int64": DataType.Signed32, "float64": DataType.Float32}


def _kept_whole(pairing: Pairing) -> list[str]:
    """The source's tensors that rules read as the source has them."""
    keys: list[str] = []
    for pair in pairing:
        if pair.node:
            keys += [*pair.node.reads, *pair.node.writes] if has_rule(pair.node) else limit_operands(pair.node)
    return keys


def assumed_keys(pairing: Pairing) -> list[str]:
    """The source's tensors of whose size or value the file assumes something."""
    filtered = (key for node in pairing.nodes if OpTrait.FILTERS in node.traits for key in node.writes)
    assumed = (*pairing.departures.room, *pairing.network.record.conditions, *filtered)
    return [key for key in assumed if key in pairing.makers]


def wanted_keys(pairing: Pairing) -> list[str]:
    """What a trial needs from the source, if layers are to be judged."""
    return list(dict.fromkeys([*(pair.key for pair in pairing), *_kept_whole(pairing), *assumed_keys(pairing)]))


def _has_the_shape(pair: Pair, want: Array) -> bool:
    value = pair.value
    if not pair.is_output:
        return want.size == value.size
    is_long_vector = (
        want.ndim == 1 and value.shape == (1, want.size) and overflows_copy(value.info.with_shape(want.shape))
    )
    return is_long_vector or (want.shape or (1,)) == (value.shape or (1,))


def _has_the_type(pairing: Pairing, pair: Pair, want: Array) -> bool:
    data_type = pair.value.data_type
    if want.dtype == data_type.dtype or _NARROWED.get(want.dtype.name) is data_type:
        return True
    if pairing.is_requantized and pair.value.info.is_scaled:
        return True
    return not (pair.is_output or data_type.is_quantized)


class Trial:
    """`wanted` has the source's tensors, laid out as the file holds them; `fed` has them in the file's types too.

    `inputs` are for the layers one by one, and `streamed_inputs` for the whole file. They differ only in exposed
    state, which is the source's in the first and the file's own in the second. `source` is emptied, to save memory.
    """

    def __init__(
        self,
        pairing: Pairing,
        standards: Standards,
        regions: Regions,
        given: Tensors,
        own_state: Tensors,
        source: SourceTensors,
        position: int,
    ) -> None:
        """`position` counts the samples; one at the edges has none, and gets WIDE."""
        self.pairing, self.position, self._regions, self._given = pairing, position, regions, given
        self.is_wide = position == WIDE
        # The outputs of the file's own run, once a check has made it.
        self.results: Tensors = {}
        has_float16 = any(array.dtype == np.float16 for array in source.values())
        self.standards = standards._replace(half=standards.half or has_float16)
        self.inputs = {value: as_stored(value, array) for value, array in given.items()}
        self.streamed_inputs = self.inputs | own_state
        self.shapes = {key: array.shape for key, array in source.items()}
        self.whole = {key: source[key] for key in _kept_whole(pairing) if key in source}
        # Each tensor that the source has shown, in whichever layout.
        self.shown = {key: source[key] for key in pairing.inputs.values()}
        self.wanted: dict[Value, dict[Pair, Array]] = {}
        self.fed: Tensors = {}
        # For each pair that is of another form on the two sides: how.
        self.misfits: dict[Pair, str] = {}
        last_use = {pair.key: pair for pair in pairing}
        for pair in pairing:
            if pair.key in source:
                self._lay_out(pair, source.pop(pair.key) if last_use[pair.key] is pair else source[pair.key])
        source.clear()

    def _lay_out(self, pair: Pair, tensor: Array) -> None:
        if not pair.view.is_whole and pair.node and has_rule(pair.node):
            return  # a rule judges a whole result
        pairing, value, want = self.pairing, pair.value, pair.part_of(tensor)
        quantized = pairing.departures.record.int8
        if not _has_the_shape(pair, want):
            # Another quantiser may have given the name to another tensor.
            if pair.is_output or quantized or not pairing.is_requantized:
                self.misfits[pair] = f"the file has shape {list(value.shape)}, the source {list(want.shape)}"
            return
        if not _has_the_type(pairing, pair, want):
            self.misfits[pair] = f"the file has {value.data_type.name}, the source {want.dtype}"
            return
        stated = pairing.graph.quantization(pair.key)
        if stated and value.quantization not in (None, UNSCALED, stated):
            self.misfits[pair] = f"the file has {value.quantization}, the source {stated}"
        want = pair.view.apply(as_equalized(quantized or Int8Record(), pair.key, want))
        want = np.asarray(want, order="C").reshape(value.shape)
        self.wanted.setdefault(value, {})[pair] = want
        self.shown.setdefault(pair.key, want)
        if value.producer and value not in self.fed:
            self.fed[value] = as_stored(value, want)

    def regions(self, mode: Mode) -> dict[Value, Region]:
        return self._regions(frozenset(() if mode is Mode.END_TO_END else self.fed))

    def given(self, mode: Mode) -> tuple[Tensors, Tensors]:
        """The inputs, and the tensors that are fed."""
        return (self.streamed_inputs, {}) if mode is Mode.END_TO_END else (self.inputs, self.fed)

    def unrounded(self) -> tuple[Tensors, Tensors]:
        """`inputs` and `fed` in real numbers, as the source has them."""
        fed = {value: as_real(value, next(iter(self.wanted[value].values()))) for value in self.fed}
        return {value: as_real(value, array) for value, array in self._given.items()}, fed

    def gap(self, pair: Pair, got: Array) -> Gap:
        """Between the file's stored tensor and the source's."""
        value, want = pair.value, self.wanted[pair.value][pair]
        if value.info.is_scaled and want.dtype != got.dtype:
            return Gap(as_real(value, got), as_real(value, want), excuse_source_nan=not pair.is_output)
        if want.dtype == np.float16 and not pair.is_output:
            # Inside the network, Arm NN's largest Float16 does the work of an infinity.
            got, want = got.clip(-FLOAT16_MAX, FLOAT16_MAX), want.clip(-FLOAT16_MAX, FLOAT16_MAX)
        return Gap(got, want, value.quantization, excuse_source_nan=not pair.is_output)

    def release(self) -> None:
        """Lets go of the tensors, whoever still holds the trial."""
        for tensors in (self.whole, self.shown, self.wanted, self.fed, self.results):
            tensors.clear()


class Check(ABC):
    """It does not know what other checks have found, so their order does not matter."""

    takes_wide_sample = False

    @abstractmethod
    def on(self, trial: Trial) -> Findings: ...

    def finish(self) -> Findings:
        """What only all the samples together show."""
        yield from ()
