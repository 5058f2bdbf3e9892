"""The tensors on which accuracy is measured, where a network chooses, as an ArgMax, a TopK or a suppression does.

After a choice, a near tie would look like a great loss. So the file is given the source's picks, and the tensors that
they are made from are measured too. Where the picks are no tensor of the source, those alone stand in for the output.
"""

from collections.abc import Collection, Mapping

from armnnc import network as nn
from armnnc.accuracy.structure import before_copies
from armnnc.network import Network, Trait, Value
from armnnc.network.graph import ancestors
from armnnc.reference.unrounded import is_real

# For the values that hold tensors of the source: the names of those.
Marks = Mapping[Value, Collection[str]]


class Choices:
    """`measured` has, for each output that a user reads, the real tensors that count for it."""

    def __init__(self, network: Network, marks: Marks) -> None:
        self._marks = marks
        # The source's integers that rounding can change.
        self.picks: list[Value] = []
        # What rounding can change even if the picks are the source's, and those of them that follow another choice.
        self._changeable = {binding.value for binding in network.inputs if is_real(binding.value)}
        self.astray: set[Value] = set()
        self._follow(network)
        contract, by_name = network.contract, {each.name: each.value for each in network.outputs}
        # The error of state and caches shows in the runs that read them.
        read = [name for name in by_name if name not in contract.guards]
        read = [name for name in read if name not in contract.fed_back] or read
        self.outputs = {name: by_name[name] for name in read}
        self.measured: dict[str, list[Value]] = {}
        # The outputs that follow a choice.
        self.chosen: list[str] = []
        for name, output in self.outputs.items():
            before = ancestors([output]) if self.picks else set()
            picks = [value for value in self.picks if value in before]
            counts = [by_name[contract.padded[name][1]]] if name in contract.padded else []
            has_other_length = not self._changeable.isdisjoint(ancestors(counts))
            is_itself = is_real(output) and output not in self.astray and not has_other_length
            found = [output] if is_itself else self._stand_ins(output)
            found += [each for pick in picks for each in self._stand_ins(pick)]
            self.measured[name] = list(dict.fromkeys(found))
            self.chosen += [name] if picks or output in self.astray else []

    def _follow(self, network: Network) -> None:
        for layer in network.layers:
            has_weights = Trait.MULTIPLIES in layer.traits or isinstance(layer.descriptor, nn.GatherDescriptor)
            is_rounded = has_weights and is_real(layer.inputs[0]) and any(each.is_constant for each in layer.inputs)
            if self._changeable.isdisjoint(layer.inputs) and not is_rounded:
                continue
            searches = isinstance(layer.descriptor, nn.ArgMinMaxDescriptor | nn.DetectionPostProcessDescriptor)
            for value in layer.outputs:
                if value.data_type.is_wide_integer and value in self._marks:
                    self.picks.append(value)
                    continue
                self._changeable.add(value)
                if searches or not self.astray.isdisjoint(layer.inputs):
                    self.astray.add(value)

    def _stand_ins(self, made: Value) -> list[Value]:
        found: list[Value] = []
        waiting, seen = list(made.operands), set()
        while waiting:
            value = waiting.pop()
            if value in seen or value not in self._changeable or value.producer is None:
                continue
            seen.add(value)
            is_another_tensor = value in self._marks and set(self._marks[value]).isdisjoint(self._marks.get(made, ()))
            if is_real(value) and is_another_tensor and value not in self.astray:
                found.append(value)
            else:
                waiting += value.operands
        return found

    @property
    def values(self) -> list[Value]:
        return list(dict.fromkeys(value for each in self.measured.values() for value in each))

    def is_class(self, output: Value) -> bool:
        """Whether it holds the positions that an ArgMax has found in a tensor that follows no other choice."""
        search = before_copies(output)
        if not isinstance(search.made_by, nn.ArgMinMaxDescriptor):
            return False
        return any(each is before_copies(search.operands[0]) for each in map(before_copies, self._stand_ins(search)))
