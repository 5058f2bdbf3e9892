"""The tensors on which the accuracy of an int8 or float16 file is measured.

An output that follows a choice, such as ArgMax or TopK makes, is no measure: a near tie would look like a great loss.
The tensors that the choice is made from stand in for it.
"""

from collections.abc import Collection, Mapping

from armnnc import network as nn
from armnnc.network import Layer, Network, Trait, Value

# For the values that hold tensors of the source: the names of those.
Marks = Mapping[Value, Collection[str]]


def _is_real(value: Value) -> bool:
    return value.data_type.is_float or value.info.is_scaled


def _after_choices(network: Network, marks: Marks, choosers: Collection[Layer]) -> tuple[set[Value], set[Value]]:
    """The values that rounding can change, and those of them that follow a choice."""
    changeable = {binding.value for binding in network.inputs if _is_real(binding.value)}
    chosen: set[Value] = set()
    for layer in network.layers:
        has_weights = Trait.MULTIPLIES in layer.traits or isinstance(layer.descriptor, nn.GatherDescriptor)
        if changeable.isdisjoint(layer.inputs) and not (has_weights and _is_real(layer.inputs[0])):
            continue
        changeable.update(layer.outputs)
        # Recipes compute with indices of their own; only the source's integers are choices.
        gives_integers = any(value.data_type.is_wide_integer and value in marks for value in layer.outputs)
        detects = isinstance(layer.descriptor, nn.DetectionPostProcessDescriptor)
        if gives_integers or detects or layer in choosers or not chosen.isdisjoint(layer.inputs):
            chosen.update(layer.outputs)
    return changeable, chosen


def measured_values(network: Network, marks: Marks, choosers: Collection[Layer] = ()) -> dict[str, list[Value]]:
    """For each output by its name: itself, or what stands in for it, or nothing if no rounding can change it.

    `choosers` are layers that are known to make a choice, though they may give no integers of the source's.
    """
    changeable, chosen = _after_choices(network, marks, choosers)
    padded = network.contract.padded

    def stand_ins(output: Value) -> list[Value]:
        found: list[Value] = []
        waiting, seen = list(output.operands), set()
        while waiting:
            value = waiting.pop()
            if value in seen or value not in changeable or value.producer is None:
                continue
            seen.add(value)
            is_another_tensor = value in marks and set(marks[value]).isdisjoint(marks.get(output, ()))
            if _is_real(value) and is_another_tensor and value not in chosen:
                found.append(value)
            else:
                waiting += value.operands
        return found

    return {
        name: [output] if _is_real(output) and output not in chosen and name not in padded else stand_ins(output)
        for name, _, output in network.outputs
    }
