"""How much of a file the comparisons have judged."""

from collections.abc import Sequence

from armnnc.network import Value
from armnnc.network.work import multiply_accumulates
from armnnc.parsers.traits import OpTrait
from armnnc.verification.ledger import Entry
from armnnc.verification.pairing.pairs import Pairing
from armnnc.verification.results import Coverage


def coverage_of(pairing: Pairing, entries: Sequence[Entry]) -> Coverage:
    """A layer is judged if a judged tensor follows from it with no other compared tensor between."""
    compared = {entry.pair.value for entry in entries}
    unjudged = [entry for entry in entries if entry.status == "not judged"]
    reached: set[Value] = {entry.pair.value for entry in entries if entry.status != "not judged"}
    # The next frame reads the state.
    reached |= {binding.value for binding in pairing.state.values()} - compared
    clamps = ((entry.pair.node, limit) for entry in entries for limit in entry.unreached_limits)
    judged = []
    for layer in reversed(pairing.layers):
        if not reached.isdisjoint(layer.outputs):
            judged.append(layer)
            reached.update(value for value in layer.inputs if value not in compared)
    return Coverage(
        layers=len(pairing.layers),
        layers_judged=len(judged),
        macs=sum(map(multiply_accumulates, pairing.layers)),
        macs_judged=sum(map(multiply_accumulates, judged)),
        unjudged=list(dict.fromkeys(f"{entry.pair.subject}: {entry.why_unjudged}" for entry in unjudged)),
        unreached_clamps=list(dict.fromkeys(f"{node.location} at {limit:g}" for node, limit in clamps if node)),
        layers_in_subgraphs=sum(
            bool(node and OpTrait.HAS_SUBGRAPHS in node.traits) for node in map(pairing.node_of, pairing.layers)
        ),
    )
