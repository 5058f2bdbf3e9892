"""Runs two networks on the same samples, and measures how far their outputs differ."""

import numpy as np

from armnnc.accuracy.comparison import Counterparts
from armnnc.accuracy.floor import Floor
from armnnc.builder.draft import Draft
from armnnc.diffing.differences import paired_bindings, real_values
from armnnc.errors import NetworkError, UsageError
from armnnc.network import Binding, Network
from armnnc.network.tensor import Array
from armnnc.progress import Progress
from armnnc.reference.interpreter import Interpreter
from armnnc.reports.comparison import Comparison, OutputGap
from armnnc.samples.arrays import Samples, as_stored
from armnnc.verification.judges.figures import Gap, Tally, classes_of


class _CannotCompareError(Exception):
    pass


def _are_alike(old: Binding, new: Binding) -> bool:
    """Whether the elements of one stand for those of the other."""
    return [size for size in old.info.shape if size != 1] == [size for size in new.info.shape if size != 1]


def _feeders(a: Network, b: Network) -> list[Binding]:
    """For each input of B, the input of A whose values it gets."""
    positions = {in_b: in_a for in_a, in_b in paired_bindings(a.inputs, b.inputs).items()}
    for position, binding in enumerate(b.inputs):
        if position not in positions or not _are_alike(a.inputs[positions[position]], binding):
            raise _CannotCompareError(f"A has no input like B's {binding.name!r} of shape {list(binding.info.shape)}")
    return [a.inputs[positions[position]] for position in range(len(b.inputs))]


def _fed(array: Array, old: Binding, new: Binding, notes: list[str]) -> Array:
    """The same real values, where the two inputs are quantised differently."""
    theirs, ours = (binding.info.quantization if binding.info.is_scaled else None for binding in (old, new))
    if theirs != ours or (ours and old.info.data_type is not new.info.data_type):
        array = real_values(old.info, array)
    try:
        stored = as_stored(new, array).reshape(new.info.shape)
    except UsageError as error:
        raise _CannotCompareError(f"B's {error}") from error
    if ours and array.dtype.kind == "f":
        is_clipped = np.abs(real_values(new.info, stored).ravel() - array.ravel()).max() > max(ours.scales)
        note = f"the samples exceed the range of B's input {new.name!r} and are clipped; try --range or --data"
        if is_clipped and note not in notes:
            notes.append(note)
    return stored


def _gap(want: Array, got: Array, old: Binding, new: Binding) -> Gap:
    if old.info.quantization == new.info.quantization and not old.info.is_per_axis:
        return Gap(got, want, old.info.quantization)
    return Gap(real_values(new.info, got), real_values(old.info, want), None)


def _measure_outputs(
    a: Network, b: Network, samples: Samples, comparison: Comparison, progress: Progress, origin: str
) -> None:
    feeders, tallies = _feeders(a, b), {}
    for in_a, in_b in paired_bindings(a.outputs, b.outputs).items():
        if _are_alike(a.outputs[in_a], b.outputs[in_b]):
            tallies[in_a, in_b] = Tally(classes_of(a, a.outputs[in_a].value))
        else:
            comparison.not_compared.append(f"output {a.outputs[in_a].name!r} has another shape")
    if not tallies:
        raise _CannotCompareError("the files have no output in common")
    first, second, differing = Interpreter(a), Interpreter(b), set()
    outputs = {b.outputs[in_b].value: a.outputs[in_a].value for in_a, in_b in tallies}
    read = Counterparts(Draft(network=a), b, outputs, origin)
    kept = {*read.wanted, *outputs.values()}
    for index, sample in enumerate(samples):
        progress("comparing", index, len(samples))
        given = {binding.value: sample[binding.name] for binding in a.inputs}
        wanted = {value: array for value, array in first.walk_fed(given, {}) if value in kept}
        fed = {new.value: _fed(sample[old.name], old, new, comparison.notes) for old, new in zip(feeders, b.inputs)}
        found = read.add(second, fed, wanted)
        for (in_a, in_b), tally in tallies.items():
            gap = _gap(wanted[a.outputs[in_a].value], found[in_b], a.outputs[in_a], b.outputs[in_b])
            tally.add(gap)
            if gap.mismatches or gap.largest:
                differing.add(in_a)
    comparison.samples = len(samples)
    accuracies = {each.name: each for each in read.account.outputs(Floor())}
    for (in_a, in_b), tally in sorted(tallies.items(), key=lambda item: item[0]):
        if figures := tally.figures():
            accuracy = accuracies.get(b.outputs[in_b].name)
            comparison.outputs.append(OutputGap(a.outputs[in_a].name, in_a not in differing, figures, accuracy))


def compare_outputs(
    a: Network, b: Network, samples: Samples, comparison: Comparison, progress: Progress, origin: str
) -> None:
    """Fills in the comparison's figures, or why there are none."""
    try:
        _measure_outputs(a, b, samples, comparison, progress, origin)
    except _CannotCompareError as error:
        comparison.not_compared.append(str(error))
    except NetworkError as error:
        comparison.not_compared.append(f"Arm NN would not run one of the files: {error}")
    except MemoryError:
        comparison.not_compared.append("the networks need more memory than this machine allows")
