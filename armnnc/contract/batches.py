"""Whether an open axis of size 1 is a batch, whose items may be run one at a time."""

from collections.abc import Callable, Mapping

import numpy as np

from armnnc.contract import mixing
from armnnc.contract.trials import Trials, as_real, outputs_of, rounding_noise
from armnnc.network import Network
from armnnc.network.contract import Contract
from armnnc.network.shapes import with_size
from armnnc.parsers.bindings import refusal_to_guess
from armnnc.parsers.traits import OpTrait
from armnnc.samples.arrays import Sample

# For some inputs, the axis in question.
Axes = Mapping[str, int]
_DRAWS = 3


def with_rows(network: Network, trials: Trials) -> Contract:
    """Refuses a guess that is wrong. Where the user has chosen one row, the contract says that more would mix."""
    contract, driver = network.contract, trials.driver
    bound = {binding.name for binding in network.inputs}
    for guessed in driver.chosen.guessed:
        if mixed := _mixed_axes(trials, guessed):
            raise refusal_to_guess(driver.chosen, mixed)
    if contract.fed_back:
        return contract  # its rows are a stream
    single = (name for name, shape in trials.shapes.items() if shape[:1] == (1,) and trials.is_open(name, 0))
    chosen = {name: 0 for name in single if name in bound and driver.chosen.stated[name][0] == 1}
    for name in _mixed_axes(trials, chosen):
        contract = contract.with_input(name, mixes_rows=True)
    return contract


def _mixed_axes(trials: Trials, axes: Axes) -> Axes:
    """Two batches may meet, as texts and pictures do in a table of their likeness. So each symbol is asked too."""
    if not axes or not _mixes(trials, axes):
        return {}
    by_symbol: dict[object, dict[str, int]] = {}
    for name, axis in axes.items():
        by_symbol.setdefault(trials.declared[name][axis] or (name,), {})[name] = axis
    if len(by_symbol) == 1:
        return axes
    mixed = (each for each in by_symbol.values() if _mixes(trials, each) is not False)
    return {name: axis for each in mixed for name, axis in each.items()}


def _mixes(trials: Trials, axes: Axes) -> bool | None:
    """None if the model does not take two items."""
    doubled = {name: with_size(trials.shapes[name], axis, mixing.ITEMS) for name, axis in axes.items()}
    if (network := trials.lowered_at(doubled)) is None:
        return None
    # A whole batch shares one run-time scale, and one list of detections.
    quantizers = {node.location for node in trials.driver.source.nodes if OpTrait.DYNAMIC in node.traits}
    padded = network.contract.padded
    lists = {*padded, *(count for _, count in padded.values())}
    suspects = mixing.mixed_outputs(
        network, axes, quantizers, [each for each in network.outputs if each.name not in lists]
    )
    if not suspects:
        return False
    # A choice, such as a class, can hide that its operands have changed.
    if not all(each.info.data_type.is_float for each in suspects):
        return True
    part = network.ending_at(suspects)
    return trials.on_a_sample(part, lambda draw: _changes_both(part, axes, draw)) is not False


def _changes_both(network: Network, axes: Axes, draw: Callable[[int], Sample]) -> bool:
    """Whether some element of an output changes with either item. A test of the whole mask only looks so."""
    noise = rounding_noise(network)

    def outputs_with(sample: Sample, other: Sample, item: int | None) -> list[np.ndarray]:
        changed = {name: sample[name].copy() for name in axes if name in sample}
        for name in changed if item is not None else ():
            np.moveaxis(changed[name], axes[name], 0)[item] = np.moveaxis(other[name], axes[name], 0)[item]
        outputs = outputs_of(network, sample | changed)
        return [np.nan_to_num(as_real(each, outputs[each.name])) for each in network.outputs]

    for number in range(_DRAWS):
        sample, other = draw(2 * number), draw(2 * number + 1)
        for usual, *changed in zip(*(outputs_with(sample, other, item) for item in (None, 0, 1))):
            first, second = (np.abs(each - usual) for each in changed)
            if (np.minimum(first, second) > noise * np.maximum(first, second).max() / 10).any():
                return True
    return False
