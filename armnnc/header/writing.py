"""Fills the template of the class from a file's bindings."""

import textwrap
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import jinja2

from armnnc.errors import UnsupportedModelError
from armnnc.header.spelling import braces, float_literal, literal, member_names, remark
from armnnc.network import Binding, DataType, Network
from armnnc.network.contract import Limits, Mask, compacted
from armnnc.network.contract_text import breach_text, input_text, other_terms, output_text
from armnnc.network.graph import hosted_graphs
from armnnc.platforms import LIBRARY_VERSIONS, OLDEST_RELEASE, RELEASES
from armnnc.runner.client import can_bind_by_name
from armnnc.runner.sources import MODEL_SOURCE
from armnnc.samples.checks import stored_limits
from armnnc.streams.stream import Carried, Stream
from armnnc.streams.supplied import mask_rows
from armnnc.version import __version__

# How every header has begun.
OPENING = "// Written by `armnnc header`"
_FOLDER = Path(__file__).parent
_ELEMENTS = {DataType.Float16: "armnnc::Half", DataType.Float32: "float", DataType.Boolean: "bool"}
# Where armnn::GetDataTypeName differs from the type's own name.
_TYPE_NAMES = {DataType.QSymmS16: "QSymm16"}


class _Member(NamedTuple):
    """An input or output, as the class offers it."""

    identifier: str
    type: str
    arguments: str
    remark: str


def _scale_and_offset(binding: Binding) -> list[str]:
    if binding.info.is_per_axis:
        raise UnsupportedModelError(f"{binding.name!r} has a scale for each channel, which a header cannot offer")
    # Arm's tools give plain integers a scale of 0.
    if (steps := binding.info.quantization) and steps.scale:
        return [float_literal(steps.scale), str(steps.offset)]
    return []


def _tensor_type(binding: Binding) -> str:
    data_type = binding.info.data_type
    element = _ELEMENTS.get(data_type, f"std::{data_type.dtype.name}_t")
    return f"armnnc::Tensor<{', '.join([element, *map(str, binding.info.shape)])}>"


def _members(
    offered: Sequence[Binding],
    every: Sequence[Binding],
    role: str,
    aliases: Mapping[str, str],
    terms: Callable[[str], str],
) -> list[_Member]:
    positions = {each.id: position for position, each in enumerate(every)}
    identifiers = member_names([aliases.get(each.name, each.name) for each in offered], role)
    return [
        _Member(
            identifier,
            _tensor_type(each),
            ", ".join([f"{role.capitalize()}({positions[each.id]})", *_scale_and_offset(each)]),
            f"{each.name!r}: {'; '.join(filter(None, (str(each.info), terms(each.name))))}",
        )
        for identifier, each in zip(identifiers, offered)
    ]


def _limits(subject: str, binding: Binding, limits: Sequence[Limits]) -> str:
    def one(each: Limits) -> str:
        ends = (repr(end).replace("inf", "HUGE_VAL") for end in stored_limits(binding.info, each))
        return braces(*ends, str(each.reason == "room").lower(), literal(breach_text(subject, each)))

    return braces(*map(one, limits))


def _supply(binding: Binding, stream: Stream) -> str:
    role = stream.contract.input(binding.name).role
    if binding not in stream.supplied:
        return "{}"
    if not isinstance(role, Mask):
        return "{armnnc::Supply::Positions}"
    rows = mask_rows(binding.info.shape, stream.tokens_per_run)
    return braces(f"armnnc::Supply::MaskAt{str(role.layout).capitalize()}", role.seen, role.hidden, rows)


def _port(binding: Binding, by_name: bool, *more: str) -> str:
    data_type = binding.info.data_type
    fields = [
        braces(str(by_name).lower(), literal(binding.name), binding.id),
        literal(_TYPE_NAMES.get(data_type, data_type.name)),
        braces(*binding.info.shape or [1]),
        *((_scale_and_offset(binding) if binding.info.is_scaled else ()) or (0, 0)),
    ]
    return braces(*fields, *more)


def _input_ports(network: Network, stream: Stream) -> Iterator[str]:
    by_name = can_bind_by_name(network.inputs)
    initial = {each.input.name: compacted(each.initial).tobytes() for each in stream.carried}
    for binding in network.inputs:
        is_checked = network.contract.is_checked and binding.name not in initial
        limits = _limits(f"input {binding.name!r}", binding, network.contract.input(binding.name).limits * is_checked)
        filling = textwrap.fill(braces(*initial.get(binding.name, b"")), 100)
        yield _port(binding, by_name, limits, _supply(binding, stream), filling)


def _output_ports(network: Network) -> Iterator[str]:
    by_name, guards = can_bind_by_name(network.outputs), network.contract.guards
    for each in network.outputs:
        yield _port(each, by_name, _limits("", each, [guards[each.name]] if each.name in guards else []))


def _carried(carried: Carried, network: Network) -> str:
    key = f"={carried.input.name}" if can_bind_by_name(network.inputs) else f"#{carried.input.id}"
    return braces([each.name for each in network.outputs].index(carried.output.name), literal(key), *carried.storage)


def _releases(release: str) -> str:
    """A release between two targets loads some files of the later one, so it gets its chance."""
    if release == OLDEST_RELEASE:
        return f"{braces(0, 0)}, {braces(0, 0)}, {literal(release)}"
    older = RELEASES[RELEASES.index(release) - 1]
    major, minor = LIBRARY_VERSIONS[older]
    return f"{braces(major, minor)}, {braces(*LIBRARY_VERSIONS.get(release, (major + 1, 0)))}, {literal(older)}"


def header_text(file: Network, file_name: str, class_name: str, release: str) -> str:
    """`release` is the oldest that loads the file."""
    ((graph, network),) = hosted_graphs(file)
    stream, contract, aliases = Stream(network), network.contract, network.record.signature_names
    shared_text = f"{MODEL_SOURCE.read_text()}\n{(_FOLDER / 'session.hpp').read_text()}"
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"literal": literal, "remark": remark}
    return environment.get_template("class.hpp.jinja").render(
        opening=OPENING,
        version=__version__,
        file_name=file_name,
        name=class_name,
        # Another file's class of the same name must be a compiler's error, and not be skipped.
        guard=f"ARMNNC_{class_name}_{zlib.crc32(repr((file_name, network.inputs, network.outputs)).encode()):x}",
        shared_text=shared_text,
        checksum=zlib.crc32(shared_text.encode()),
        terms=other_terms(file),
        inputs=_members(stream.inputs, network.inputs, "input", aliases.inputs, partial(input_text, contract)),
        outputs=_members(stream.outputs, network.outputs, "output", aliases.outputs, partial(output_text, contract)),
        graph=graph,
        slides=stream.decoding and stream.decoding.slides,
        tokens_per_run=stream.tokens_per_run,
        capacity=stream.decoding.capacity if stream.decoding else 0,
        input_ports=list(_input_ports(network, stream)),
        output_ports=list(_output_ports(network)),
        carried=[_carried(each, network) for each in stream.carried],
        releases=_releases(release),
    )
