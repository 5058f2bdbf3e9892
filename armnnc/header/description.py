"""Spells a file's graphs as the Description of session.hpp."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from armnnc.errors import UnsupportedModelError
from armnnc.header.spelling import braces, float_literal, literal
from armnnc.network import Binding, DataType, Network
from armnnc.network.contract import Length, Limits, Mask, OpenAxis, compacted
from armnnc.network.contract_text import breach_text, lengths_text
from armnnc.runner.client import can_bind_by_name
from armnnc.samples.checks import stored_limits
from armnnc.streams.graphs import Graphs, is_primer_of
from armnnc.streams.hosts import Graph
from armnnc.streams.stream import Carried
from armnnc.streams.supplied import mask_rows

# Where armnn::GetDataTypeName differs from the type's own name.
_TYPE_NAMES = {DataType.QSymmS16: "QSymm16"}
_NONE = "armnnc::none"


class SpelledGraph(NamedTuple):
    settings: str
    inputs: list[str]
    outputs: list[str]
    carried: list[str]


def scale_and_offset(binding: Binding) -> list[str]:
    if binding.info.is_per_axis:
        raise UnsupportedModelError(f"{binding.name!r} has a scale for each channel, which a header cannot offer")
    # Arm's tools give plain integers a scale of 0.
    if (steps := binding.info.quantization) and steps.scale:
        return [float_literal(steps.scale), str(steps.offset)]
    return []


def _limits(subject: str, binding: Binding, limits: Sequence[Limits]) -> str:
    def one(each: Limits) -> str:
        ends = (repr(end).replace("inf", "HUGE_VAL") for end in stored_limits(binding.info, each))
        kinds = _flag(each.reason == "room"), _flag(each.passes_infinity)
        return braces(*ends, *kinds, literal(breach_text(subject, each)))

    return braces(*map(one, limits))


def _flag(value: object) -> str:
    return str(bool(value)).lower()


def _port(binding: Binding, by_name: bool, *more: str) -> str:
    data_type = binding.info.data_type
    fields = [
        braces(_flag(by_name), literal(binding.name), binding.id),
        literal(_TYPE_NAMES.get(data_type, data_type.name)),
        braces(*binding.info.shape or [1]),
        *((scale_and_offset(binding) if binding.info.is_scaled else ()) or (0, 0)),
    ]
    return braces(*fields, *more)


class Description:
    """`listed` has the graphs in the header's order, and `networks` has each by its number in the file."""

    def __init__(self, file: Network) -> None:
        self.graphs = graphs = Graphs(file)
        self.listed = sorted([*graphs.primers, *graphs.sizes], key=lambda each: each.number)
        self.networks = [file, *file.variants]
        # Sorted, so that converting again cannot swap the arguments of Resize.
        self.symbols = sorted(graphs.largest.contract.lengths)
        self.filled = graphs.largest.contract.filled
        self._remembered = {each.input.name: each.initial for graph in self.listed for each in graph.carried}

    def input_varies(self, name: str) -> bool:
        interface = self.graphs.interface
        return bool(interface.contract.sizes_of(name)) and any(each.name == name for each in interface.inputs)

    def output_varies(self, name: str) -> bool:
        streams = [each.stream for each in self.graphs.sizes]
        shapes = {each.info.shape for stream in streams for each in stream.outputs if each.name == name}
        return len(shapes) > 1 or any(name in stream.contract.trimmed for stream in streams)

    def _index(self, symbol: str) -> int | str:
        return self.symbols.index(symbol) if symbol in self.symbols else _NONE

    def _axes(self, binding: Binding, axes: Sequence[OpenAxis], outputs: Sequence[str] = ()) -> str:
        def one(each: OpenAxis) -> str:
            count = outputs.index(each.count) if each.count else _NONE
            return braces(binding.value.rank + each.axis, self._index(each.symbol), each.factor, each.constant, count)

        return braces(*map(one, axes))

    def _supply(self, binding: Binding, graph: Graph) -> str:
        stream = graph.stream
        role, is_supplied = stream.contract.input(binding.name).role, binding in stream.supplied
        if isinstance(role, Mask):
            kind = f"Mask{str(role.layout).capitalize()}" if is_supplied else "Nothing"
            rows = mask_rows(binding.info.shape, stream.tokens_per_run)
            return braces(f"armnnc::Supply::{kind}", role.seen, role.hidden, rows)
        if is_supplied and isinstance(role, Length):
            return braces("armnnc::Supply::Length", 0, 0, 1, self._index(role.symbol))
        return "{armnnc::Supply::Positions}" if is_supplied else "{}"

    def _inputs(self, graph: Graph) -> Iterator[str]:
        network, contract = self.networks[graph.number], graph.stream.contract
        for binding in network.inputs:
            name, initial = binding.name, self._remembered.get(binding.name)
            is_checked = contract.is_checked and initial is None
            yield _port(
                binding,
                can_bind_by_name(network.inputs),
                _flag(self.input_varies(name)),
                self._axes(binding, contract.sizes_of(name)),
                _limits(f"input {name!r}", binding, contract.input(name).limits * is_checked),
                self._supply(binding, graph),
                textwrap.fill(braces(*(b"" if initial is None else compacted(initial).tobytes())), 100),
            )

    def _outputs(self, graph: Graph) -> Iterator[str]:
        network, contract = self.networks[graph.number], graph.stream.contract
        for binding in network.outputs:
            name = binding.name
            yield _port(
                binding,
                can_bind_by_name(network.outputs),
                _flag(self.output_varies(name)),
                self._axes(binding, contract.trimmed.get(name, ()), graph.stream.output_names),
                _limits("", binding, [contract.guards[name]] if name in contract.guards else []),
            )

    def _carried(self, graph: Graph, carried: Carried) -> str:
        by_name = can_bind_by_name(self.networks[graph.number].inputs)
        key = f"={carried.input.name}" if by_name else f"#{carried.input.id}"
        return braces(graph.stream.output_names.index(carried.output.name), literal(key), *carried.storage)

    def spelled(self, graph: Graph) -> SpelledGraph:
        contract, stream = graph.stream.contract, graph.stream
        known = (contract.lengths.get(symbol) for symbol in self.symbols)
        ranges = (braces(each.least, each.most, each.step) if each else braces(0, _NONE, 1) for each in known)
        primers = (at for at, each in enumerate(self.listed) if is_primer_of(each.stream.contract, contract))
        settings = [
            graph.number,
            braces(*ranges),
            0 if contract.is_primer else stream.tokens_per_run,
            _flag(stream.decoding and stream.decoding.pads),
            _NONE if contract.is_primer else next(primers, _NONE),
        ]
        carried = [self._carried(graph, each) for each in graph.carried]
        return SpelledGraph(
            ", ".join(map(str, settings)), list(self._inputs(graph)), list(self._outputs(graph)), carried
        )

    def settings(self) -> str:
        graphs, largest = self.graphs, self.graphs.largest
        first = largest.contract.rooms | {graphs.tokens: 1}
        taken = (
            f"{symbol} may be {lengths_text([each.stream.contract.lengths[symbol] for each in graphs.sizes])}"
            for symbol in self.symbols
            if symbol not in (graphs.tokens, self.filled)
        )
        fields = [
            braces(*(first[symbol] for symbol in self.symbols)),
            literal(f"an input is too long, or does not fit the file: {'; '.join(taken)}"),
            self._index(graphs.tokens),
            self._index(self.filled),
            largest.decoding.capacity if largest.decoding else 0,
            _flag(largest.decoding and largest.decoding.last_only),
        ]
        return ", ".join(map(str, fields))
