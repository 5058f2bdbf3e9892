"""Holds one network against another that stands for the same source, such as the float draft that it was made from."""

from collections.abc import Mapping
from copy import copy

from armnnc.accuracy.account import Account
from armnnc.builder.draft import Draft
from armnnc.network import Network, Value
from armnnc.network.names import View
from armnnc.network.tensor import Array
from armnnc.reference.evaluator import Evaluator, Tensors
from armnnc.reference.unrounded import as_real


def comparable_marks(draft: Draft) -> dict[Value, dict[str, View]]:
    """Those of the values that hold a source's tensor as it is, in whichever layout."""
    scaled = draft.network.record.int8.equalized if draft.network.record.int8 else {}
    plain = {
        value: {key: view for key, view in marks.items() if view.is_whole and key not in scaled}
        for value, marks in draft.marks.items()
    }
    return {value: marks for value, marks in plain.items() if marks}


class Counterparts:
    """Its `account` is of the network. For each sample, it needs the reference's tensors for `wanted`."""

    def __init__(self, reference: Draft, network: Network, outputs: Mapping[Value, Value], origin: str) -> None:
        """`outputs` gives the reference's output for each of the network's that is to be compared."""
        holders = {
            key: (value, view) for value, marks in comparable_marks(reference).items() for key, view in marks.items()
        }
        # For each of the network's values: the reference's, and the views that they have of the source's tensor.
        self._counterparts: dict[Value, tuple[Value, View, View]] = {}
        marks: dict[Value, list[str]] = {value: [] for value in outputs}
        for value, names in comparable_marks(Draft(network=network)).items():
            for key in (key for key in names if key in holders and holders[key][0].size == value.size):
                self._counterparts[value] = (*holders[key], names[key])
                marks[value] = [key]
        self._counterparts |= {value: (other, View(), View()) for value, other in outputs.items()}
        compared = copy(network)
        compared.outputs = [each for each in network.outputs if each.value in outputs]
        self.account = Account(compared, marks, origin)
        self.wanted = list(dict.fromkeys(self._counterparts[value][0] for value in self.account.needs))

    def add(self, evaluator: Evaluator, inputs: Tensors, reference: Mapping[Value, Array]) -> list[Array]:
        """Runs the network, and gives its outputs."""
        want = {}
        for value in self.account.needs:
            other, theirs, ours = self._counterparts[value]
            want[value] = ours.apply(theirs.undo(as_real(other, reference[other]))).reshape(value.shape)
        kept = {*want, *(each.value for each in evaluator.network.outputs)}
        own = {value: array for value, array in evaluator.walk_fed(inputs, {}) if value in kept}
        self.account.add(want, own, lambda picks: evaluator.walk_fed(inputs, picks))
        return evaluator.outputs(own)
