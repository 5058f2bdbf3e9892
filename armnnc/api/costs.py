"""What a network costs: arithmetic, weights, and the memory of its activations."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import accumulate
from typing import TypeVar

from armnnc.accuracy.results import Savings
from armnnc.network import Network
from armnnc.network.narrow import as_stored
from armnnc.network.work import embedded_weights, multiply_accumulates
from armnnc.reports.report import FormatTotals, Summary
from armnnc.target.costs import instructions

_BYTES_OF_A_LAYER = 400
Key = TypeVar("Key", bound=Hashable)


def peak_bytes(
    sizes: Mapping[Key, int], inputs: Iterable[Key], steps: Sequence[Iterable[Key]], outputs: Iterable[Key]
) -> int:
    """The most that is held at once, if a tensor lives from the first step that touches it to the last.

    Inputs are there before the first step and outputs after the last. A tensor without a size does not count.
    """
    first: dict[Key, int] = {}
    last: dict[Key, int] = {}
    for position, touched in enumerate([inputs, *steps, outputs]):
        for key in touched:
            first.setdefault(key, position)
            last[key] = position
    changes = [0] * (len(steps) + 3)
    for key in first:
        changes[first[key]] += sizes.get(key, 0)
        changes[last[key] + 1] -= sizes.get(key, 0)
    return max(accumulate(changes))


def summarize(network: Network) -> Summary:
    """A layer counts for the format of its first output, and its arithmetic for that of its first input."""
    totals: defaultdict[str, Counter[str]] = defaultdict(Counter)
    activations = [binding.value for binding in network.inputs]
    weights = [as_stored(value.constant).info for value in network.constants() if value.constant]
    for layer in network.layers:
        totals[layer.outputs[0].data_type.name]["layers"] += 1
        totals[layer.inputs[0].data_type.name]["multiply_accumulates"] += multiply_accumulates(layer)
        activations += layer.outputs
        weights += [tensor.info for tensor in embedded_weights(layer.descriptor).values()]
    for value in activations:
        totals[value.data_type.name]["activation_bytes"] += value.info.num_bytes
    for info in weights:
        totals[info.data_type.name]["weight_bytes"] += info.num_bytes
    peak = peak_bytes(
        {value: value.info.num_bytes for value in activations},
        [binding.value for binding in network.inputs],
        [(*layer.inputs, *layer.outputs) for layer in network.layers],
        [binding.value for binding in network.outputs],
    )
    return Summary(
        len(network.layers),
        sum(each["multiply_accumulates"] for each in totals.values()),
        sum(info.num_bytes for info in weights),
        peak,
        {name: FormatTotals(**totals[name]) for name in sorted(totals)},
    )


def _file_bytes(network: Network) -> int:
    """Roughly."""
    scales = sum(len(value.quantization.scales) for value in network.constants() if value.quantization)
    return summarize(network).weight_bytes + 4 * scales + _BYTES_OF_A_LAYER * (len(network.layers) + 1)


def savings(narrow: Network, in_float: Network) -> Savings:
    """The instructions of float16 layers are not known."""
    summary = summarize(narrow)
    wide = summary.number_formats.get("Float32", FormatTotals()).multiply_accumulates
    time = sum(map(instructions, narrow.layers)) / (sum(map(instructions, in_float.layers)) or 1)
    return Savings(
        size=_file_bytes(narrow) / _file_bytes(in_float),
        instructions=time if narrow.record.int8 else None,
        narrow_products=1 - wide / summary.multiply_accumulates if summary.multiply_accumulates else 0,
    )
