"""Where a file departs from its source on purpose, as its conversion recorded: fixed inputs, padding, caches, names."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from armnnc.network import Network, Value
from armnnc.network.contract import Cache, Noise
from armnnc.network.tensor import Array, Shape
from armnnc.parsers.source import Graph, Node
from armnnc.parsers.traits import OpTrait


class Padding(NamedTuple):
    """The first `rows` on an axis, filled up. `fill` is a stored integer; floats are filled with 0.

    An output's axis counts from the end, since the file may have added one in front.
    """

    axis: int
    rows: int
    fill: int

    def __call__(self, tensor: Array) -> Array:
        if self.axis not in range(-tensor.ndim, tensor.ndim):
            return tensor  # its shape will be reported
        kept = tensor.take(range(min(self.rows, tensor.shape[self.axis])), self.axis)
        amounts = [(0, 0)] * kept.ndim
        amounts[self.axis] = (0, self.rows - kept.shape[self.axis])
        return np.pad(kept, amounts, constant_values=0 if kept.dtype.kind == "f" else self.fill)

    def drops_rows(self, shape: Shape) -> bool:
        return max(shape[self.axis :][:1], default=0) > self.rows


class RowCount(NamedTuple):
    axis: int
    rows: int

    def __call__(self, tensor: Array) -> Array:
        return np.array(tensor.shape[self.axis :][:1], np.int32).clip(0, self.rows)


class NewestPositions(NamedTuple):
    shape: Shape

    def __call__(self, tensor: Array) -> Array:
        return tensor[tuple(slice(-size, None) for size in self.shape[: tensor.ndim])]


# Makes of a tensor of the source what the file should hold.
Fit = Padding | RowCount | NewestPositions


def _padding(value: Value, axis: int) -> Padding:
    return Padding(axis, value.shape[axis], value.quantization.offset if value.quantization else 0)


def inner_fit(graph: Graph, node: Node, value: Value) -> Fit | None:
    """The one tensor of open length that a file marks: the picks of a suppression, filled up with -1."""
    return Padding(0, value.size // 3, -1) if graph.format == "onnx" and OpTrait.SUPPRESSES in node.traits else None


class Departures:
    """`fixed` has values by tensor, `fits` goes by output name, and `counts` gives the output that each count is of."""

    def __init__(self, network: Network) -> None:
        self.record = record = network.record
        contract = record.contract
        outputs = {binding.name: binding.value for binding in network.outputs}
        self.fixed = {key: stored.array() for key, stored in (contract.fixed | contract.unused).items()}
        # The symbol of each input that tells a length, and the outputs that have only a cache's new rows.
        self.lengths = contract.length_inputs
        self.new_rows = [cache.output for cache in contract.roles(Cache).values() if cache.axis is not None]
        self.random = [each.name for each in network.inputs if each.name in contract.roles(Noise)]
        self.tensors = {"input": record.tensors.inputs, "output": record.tensors.outputs}
        # The most elements that the file allows for in these tensors of the source.
        self.room = record.predicted_lengths | dict.fromkeys(record.empty_outputs, 0)
        self.fits: dict[str, Fit] = {}
        self.counts: dict[str, str] = {}
        for cache in contract.roles(Cache).values():
            self.fits[cache.output] = NewestPositions(outputs[cache.output].shape)
        for name, axes in contract.trimmed.items():
            for each in (each for each in axes if each.symbol and each.symbol == contract.filled):
                self.fits[name] = _padding(outputs[name], each.axis)
        for name, (axis, count) in contract.padded.items():
            value = outputs[name]
            self.fits[name] = _padding(value, axis - value.rank)
            self.fits[count] = RowCount(axis - value.rank, value.shape[axis])
            self.counts[count] = name

    def misfit(self, tensors: Mapping[str, Array]) -> str:
        """Says so if the source has made a tensor that the file has no room for, or has taken another branch."""
        for key, holds in self.record.conditions.items():
            if key in tensors and tensors[key].all() != holds:
                return f"the file takes the branch on which {key!r} is {holds}, and the source does not"
        for key, room in self.room.items():
            if key in tensors and (size := tensors[key].size) > room:
                if not room:
                    return f"the file lacks the output {key!r}, which is not empty"
                predicted = f"on a sample the model predicts {size:,} entries for {key!r}"
                return f"{predicted}, and the file has room for {room:,}: raise --max-rows"
        return ""

    def expected(self, role: str, keys: Sequence[str], found: Mapping[str, str]) -> list[str]:
        """The tensors of the file's bindings, given those that it would have without departures."""
        named = [key for key in self.tensors[role].values() if key in keys]
        ordered = [*named, *(key for key in keys if key not in named)]
        if role == "output":
            bound = (key for key in ordered if key not in self.record.empty_outputs)
            return [*bound, *(found[name] for name in self.counts.values())]
        return [*(key for key in ordered if key not in self.fixed and key not in self.random), *self.random]
