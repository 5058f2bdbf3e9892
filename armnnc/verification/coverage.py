"""How much of a file the comparisons have judged."""

from collections.abc import Sequence

from armnnc.network import Value
from armnnc.network.work import multiply_accumulates
from armnnc.verification.pairing.clamps import unreached
from armnnc.verification.pairing.pairs import Pairing
from armnnc.verification.records import Record
from armnnc.verification.results import Coverage


def _unreached_clamps(records: Sequence[Record]) -> list[str]:
    found: dict[str, None] = {}
    for record in (record for record in records if record.node and record.compared):
        assert record.node
        for limit in unreached(record.limits, record.seen, record.value.quantization, record.value.data_type.dtype):
            found[f"{record.node.location} at {limit:g}"] = None
    return list(found)


def coverage_of(pairing: Pairing, records: Sequence[Record], state_was_read: bool) -> Coverage:
    """A layer is judged if a judged tensor follows from it with no other compared tensor between."""
    compared = {record.value for record in records}
    reached: set[Value] = {record.value for record in records if not record.unjudged}
    if state_was_read:
        reached |= {end.value for end in pairing.network.outputs if end.name not in pairing.outputs} - compared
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
        unjudged=list(dict.fromkeys(f"{record.subject}: {record.unjudged}" for record in records if record.unjudged)),
        unreached_clamps=_unreached_clamps(records),
    )


def share_judged(coverage: Coverage) -> str:
    """Rounded down, so that 100% means all."""
    layers = f"{100 * coverage.layers_judged // coverage.layers if coverage.layers else 100}% of the layers"
    macs = f" and {100 * coverage.macs_judged // coverage.macs}% of the multiply-accumulates" if coverage.macs else ""
    return f"judged {layers}{macs}"
