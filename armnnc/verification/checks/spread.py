"""How far rounding can move a tensor, where it happens out of sight: inside a loop, say, or at run time.

No formula gives that, so it is measured: the reference pass runs again with each such rounding disturbed.
"""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from math import sqrt
from typing import NamedTuple

import numpy as np

from armnnc import network as nn
from armnnc.errors import NetworkError
from armnnc.network import DataType, Trait, Value
from armnnc.network.tensor import UNSCALED, Array
from armnnc.parsers.source import Precision
from armnnc.reference.evaluator import Tensors
from armnnc.reference.interpreter import Interpreter
from armnnc.verification.checks.sums import FLOAT16_ROUNDOFF, float16_sum_deviation
from armnnc.verification.execution.probe import ProbeNetwork
from armnnc.verification.judges.closeness import Tolerance
from armnnc.verification.judges.figures import Gap
from armnnc.verification.pairing.pairs import Pairing
from armnnc.verification.pairing.regions import rounds

# Takes a tensor and the operands that it was made from, and gives it as another kernel might have rounded it.
Disturbance = Callable[[Value, Array, list[Array]], Array]

# Two kernels round at most this share of their results differently, by one step.
_FLIPPED = 0.25
# Run-time quantisation has this many steps between 0 and the peak.
_DYNAMIC_STEPS = 127
# A small tensor tells little in one run.
_RUNS, _RUNS_IF_SMALL, _SMALL = 2, 8, 256
_RMS_FACTOR, _LARGEST_FACTOR = 3, 4
# An error above this share of the signal could be a fault that matters, even if rounding can explain it.
TELLING_NOISE = 0.05


class Spread(NamedTuple):
    """The changes seen, in real units."""

    rms: float = 0.0
    largest: float = 0.0

    def explains(self, gap: Gap, tolerance: Tolerance) -> bool:
        margin = tolerance.margin(gap.step) + tolerance.rtol * gap.peak
        return (
            not gap.mismatches
            and sqrt(gap.error_energy / max(gap.count, 1)) <= _RMS_FACTOR * self.rms + margin / 4
            and gap.largest <= _LARGEST_FACTOR * self.largest + margin
        )


def _spreads(probe: ProbeNetwork, given: Tensors, disturb: Disturbance) -> dict[Value, Spread]:
    gaps: list[list[Gap]] = []
    # A disturbed value may leave some layer's domain; the runs so far still count.
    with suppress(NetworkError), np.errstate(all="ignore"):
        interpreter = Interpreter(probe.network)
        undisturbed = interpreter.outputs_from(given)
        for _ in range(_RUNS if min(value.size for value in probe.shown) >= _SMALL else _RUNS_IF_SMALL):
            held = {value: disturb(value, array, []) for value, array in given.items()}
            for value, array in interpreter.walk(held):
                held[value] = disturb(value, array, [interpreter.tensor(each, held) for each in value.operands])
            results = zip(probe.shown, interpreter.outputs(held), undisturbed)
            gaps.append([Gap(got, want, value.quantization) for value, got, want in results])
    spreads = dict.fromkeys(probe.shown, Spread())
    for value, seen in zip(probe.shown, zip(*gaps)):
        mean_square = sum(gap.error_energy for gap in seen) / max(sum(gap.count for gap in seen), 1)
        spreads[value] = Spread(sqrt(mean_square), max(gap.largest for gap in seen))
    return spreads


def _disturbed_values(pairing: Pairing, probe: ProbeNetwork, *, is_dynamic: bool) -> tuple[set[Value], set[Value]]:
    """The probe's values that hold whole numbers of steps, and the floats that the source quantises at run time."""
    inputs = (binding.value for binding in probe.network.inputs)
    stepped = {value for value in inputs if value.data_type.is_quantized and value.quantization != UNSCALED}
    dynamic: set[Value] = set()
    for layer in probe.network.layers:
        node, graph = pairing.node_of(layer), pairing.graph
        if rounds(layer):
            stepped.update(layer.outputs)
        elif node and isinstance(layer.descriptor, nn.FloorDescriptor):
            if graph.rounds(node) or graph.precision(node) in (Precision.Recurrent, Precision.Accumulated):
                stepped.add(layer.output)
        elif is_dynamic and Trait.MULTIPLIES in layer.traits and layer.inputs[0].data_type.is_float:
            dynamic.update(value for value in layer.inputs[:2] if not value.is_constant)
    return stepped, dynamic


def quantized_spreads(
    pairing: Pairing,
    values: Iterable[Value],
    inputs: Mapping[Value, Array],
    fed: Mapping[Value, Array],
    *,
    is_dynamic: bool = False,
) -> dict[Value, Spread]:
    """If quantised tensors round in another way; with `is_dynamic`, also if the factors of products are quantised."""
    probe, rng = ProbeNetwork(pairing.network, values, fed), np.random.default_rng(0)
    stepped, dynamic = _disturbed_values(pairing, probe, is_dynamic=is_dynamic)

    def disturb(value: Value, array: Array, _: list[Array]) -> Array:
        if value in dynamic:
            # Rounding errs alike on equal values, and noise errs even on those that lie on a step.
            step = float(np.abs(array).max(initial=0, where=np.isfinite(array))) / _DYNAMIC_STEPS * rng.uniform(1, 1.1)
            steps = np.rint(array / step) + rng.uniform(-0.25, 0.25, array.shape) if step else 0 * array
            return np.asarray(steps * step, array.dtype)
        if value not in stepped:
            return array
        moved = array + rng.choice([-1, 0, 1], array.shape, p=[_FLIPPED / 2, 1 - _FLIPPED, _FLIPPED / 2])
        if array.dtype.kind != "f":
            moved = moved.clip(np.iinfo(array.dtype).min, np.iinfo(array.dtype).max)
        return np.asarray(moved, array.dtype)

    return _spreads(probe, probe.inputs_from({**inputs, **fed}), disturb)


def float16_spreads(probe: ProbeNetwork, given: Tensors, *, sums_in_float16: bool) -> dict[Value, Spread]:
    """If float16 tensors round in another way. The reference pass sums in float32, as CpuRef does."""
    rng = np.random.default_rng(0)

    def disturb(value: Value, array: Array, operands: list[Array]) -> Array:
        layer = value.producer
        if not layer or value.data_type is not DataType.Float16 or layer.traits & (Trait.PLACES | Trait.SELECTS):
            return array
        deviation = FLOAT16_ROUNDOFF * np.abs(array, dtype=np.float32)
        if sums_in_float16 and Trait.MULTIPLIES in layer.traits:
            deviation = np.hypot(deviation, float16_sum_deviation(layer, operands, array))
        noise = np.nan_to_num(deviation, posinf=0) * rng.standard_normal(array.shape, np.float32)
        return np.asarray(array + noise, array.dtype)

    return _spreads(probe, given, disturb)
