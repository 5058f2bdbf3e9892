"""Names what differs between two networks: in bindings, in layers and in weights."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from armnnc.diffing.matching import Matching, Side, settings_of
from armnnc.network import Binding, ConstTensor, Layer, Network, TensorInfo, Value
from armnnc.network.tensor import Array
from armnnc.network.work import weights_of
from armnnc.reports.comparison import Change, WeightChange
from armnnc.verification.judges.figures import Gap

_PIECE = 1 << 18


def paired_bindings(a: Sequence[Binding], b: Sequence[Binding]) -> dict[int, int]:
    """From positions in A to positions in B: by name, and the rest in order if as many are left on each side."""
    pairs: dict[int, int] = {}
    free = dict(enumerate(b))
    for position, binding in enumerate(a):
        if (found := next((at for at, other in free.items() if other.name == binding.name), None)) is not None:
            pairs[position] = found
            del free[found]
    rest = [position for position in range(len(a)) if position not in pairs]
    return pairs | dict(zip(rest, free)) if len(rest) == len(free) else pairs


def real_values(info: TensorInfo, stored: Array) -> Array:
    values = stored.astype(np.float64)
    if (steps := info.quantization) is None:
        return values
    if steps.axis is not None and len(steps.scales) != info.shape[steps.axis]:
        return values  # the old depthwise layout, in a tensor that no layer reads as such
    return np.asarray((values - steps.offset) * steps.broadcast_scales(values.ndim))


def _changed(what: str, before: object, after: object) -> list[str]:
    """By their text, so that NaN equals NaN."""
    return [] if repr(before) == repr(after) else [f"{what}: {before} -> {after}"]


def _changed_info(what: str, before: TensorInfo | None, after: TensorInfo | None) -> list[str]:
    if repr(before) != repr(after) and str(before) == str(after):
        return [f"{what}: other scales"]  # per axis, or beyond the digits shown
    return _changed(what, before, after)


def _subject(layer: Layer) -> str:
    return f"{layer.kind} {layer.name!r}"


def _origin(network: Network, value: Value | None) -> str:
    if value is None:
        return "nothing"
    if value.producer:
        slot = f", output {value.producer.outputs.index(value)}" if len(value.producer.outputs) > 1 else ""
        return _subject(value.producer) + slot
    return next((f"input {binding.name!r}" for binding in network.inputs if binding.value is value), "a constant")


def _pieces(tensor: ConstTensor) -> Iterator[tuple[Array, Array]]:
    """Its stored and its real values, a few rows at a time, since a float64 copy of a large table would be larger."""
    info, data = tensor.info, np.atleast_1d(tensor.data)
    step = max(1, _PIECE * len(data) // max(data.size, 1))
    for start in range(0, len(data), step):
        stored, steps = data[start : start + step], info.quantization
        if steps and steps.axis == 0:
            fits = len(steps.scales) == len(data)
            steps = replace(steps, scales=steps.scales[start : start + step]) if fits else None
        yield stored, real_values(TensorInfo(stored.shape, info.data_type, steps), stored)


def _weight_change(subject: str, name: str, before: ConstTensor, after: ConstTensor) -> Iterator[WeightChange]:
    if before.info.shape != after.info.shape or before == after:
        return
    changed, largest, peak = 0, 0.0, 0.0
    for (old_stored, old), (new_stored, new) in zip(_pieces(before), _pieces(after)):
        if before.info == after.info:
            bits = f"u{old_stored.itemsize}"  # so that a sign of zero or the last digit of an int64 counts
            changed += int(np.count_nonzero(old_stored.view(bits) != new_stored.view(bits)))
        else:
            changed += int(np.count_nonzero(old != new))
        gap = Gap(new, old, None)
        largest = max(largest, float("inf") if gap.mismatches else gap.largest)
        peak = max(peak, float(np.abs(old[np.isfinite(old)]).max(initial=0)))
    if changed:
        size = before.info.num_elements
        yield WeightChange(subject, name, size, changed, largest, largest / peak if peak else None)


class Differences:
    def __init__(self, a: Network, b: Network) -> None:
        self._a, self._b = a, b
        inputs = paired_bindings(a.inputs, b.inputs)
        labels = {in_b: f"input {in_a}" for in_a, in_b in inputs.items()}
        self._matching = Matching(
            Side(a, [f"input {position}" for position in range(len(a.inputs))]),
            Side(b, [labels.get(position, f"new input {position}") for position in range(len(b.inputs))]),
        )
        self.bindings: list[Change] = []
        self.layers: list[Change] = []
        self.weights: list[WeightChange] = []
        self.renamed_layers = sum(old.name != new.name for old, new in self._matching.pairs.items())
        self._compare_bindings("input", a.inputs, b.inputs)
        self._compare_bindings("output", a.outputs, b.outputs)
        for layer in a.layers:
            if counterpart := self._matching.pairs.get(layer):
                self._compare_layers(layer, counterpart)
            else:
                self.layers.append(Change("removed", _subject(layer), [str(value.info) for value in layer.outputs]))
        for layer in self._matching.only_in_b:
            self.layers.append(Change("added", _subject(layer), [str(value.info) for value in layer.outputs]))

    def _rewired(self, what: str, old: Value | None, new: Value | None) -> list[str]:
        if old and new and ((old.is_constant and new.is_constant) or self._matching.corresponds(old, new)):
            return []
        return [f"{what} comes from: {_origin(self._a, old)} -> {_origin(self._b, new)}"]

    def _compare_bindings(self, role: str, a: Sequence[Binding], b: Sequence[Binding]) -> None:
        pairs = paired_bindings(a, b)
        for position, old in enumerate(a):
            subject = f"{role} {old.name!r}"
            if position not in pairs:
                self.bindings.append(Change("removed", subject, [str(old.info)]))
                continue
            new = b[pairs[position]]
            details = _changed("name", repr(old.name), repr(new.name)) + _changed("position", position, pairs[position])
            details += _changed("id", old.id, new.id) + _changed_info("tensor", old.info, new.info)
            if details := details + self._rewired("it", old.value, new.value):
                self.bindings.append(Change("changed", subject, details))
            if old.value.constant and new.value.constant:
                self.weights += _weight_change(subject, "value", old.value.constant, new.value.constant)
        added = (binding for position, binding in enumerate(b) if position not in pairs.values())
        self.bindings += [Change("added", f"{role} {binding.name!r}", [str(binding.info)]) for binding in added]

    def _compare_layers(self, old: Layer, new: Layer) -> None:
        if not (details := _changed("kind", old.kind, new.kind)):
            before, after = settings_of(old.descriptor), settings_of(new.descriptor)
            details = [text for name in before | after for text in _changed(name, before.get(name), after.get(name))]
        for slot, operands in enumerate(zip_longest(old.inputs, new.inputs)):
            details += self._rewired(f"input {slot}", *operands)
        for slot, results in enumerate(zip_longest(old.outputs, new.outputs)):
            details += _changed_info(f"output {slot}", *(value.info if value else None for value in results))
        old_weights, new_weights = weights_of(old), weights_of(new)
        for name in old_weights | new_weights:
            first, second = old_weights.get(name), new_weights.get(name)
            details += _changed_info(name, first.info if first else None, second.info if second else None)
            if first and second:
                self.weights += _weight_change(_subject(old), name, first, second)
        if details:
            self.layers.append(Change("changed", _subject(old), details))
