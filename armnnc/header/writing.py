"""Fills the template of the class from a file's bindings."""

import textwrap
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2

from armnnc.errors import UnsupportedModelError
from armnnc.header.spelling import float_literal, literal, member_names
from armnnc.network import Binding, DataType, Network
from armnnc.network.conversion import ConversionRecord
from armnnc.platforms import LIBRARY_VERSIONS, RELEASES
from armnnc.runner.client import can_bind_by_name
from armnnc.runner.sources import MODEL_SOURCE
from armnnc.samples.streams import Carried, Stream
from armnnc.version import __version__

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
    notes: Mapping[str, str],
) -> list[_Member]:
    positions = {each.id: position for position, each in enumerate(every)}
    identifiers = member_names([aliases.get(each.name, each.name) for each in offered], role)
    return [
        _Member(
            identifier,
            _tensor_type(each),
            ", ".join([f"{role.capitalize()}({positions[each.id]})", *_scale_and_offset(each)]),
            f"{literal(each.name)}: {each.info}{notes.get(each.name, '')}",
        )
        for identifier, each in zip(identifiers, offered)
    ]


def _expected(bindings: Sequence[Binding]) -> list[str]:
    by_name = str(can_bind_by_name(bindings)).lower()
    rows = []
    for each in bindings:
        data_type = each.info.data_type
        fields = [
            f"{{{by_name}, {literal(each.name)}, {each.id}}}",
            literal(_TYPE_NAMES.get(data_type, data_type.name)),
            f"{{{', '.join(map(str, each.info.shape or [1]))}}}",
            *(_scale_and_offset(each) if each.info.is_scaled else ()),
        ]
        rows.append(f"{{{', '.join(fields)}}}")
    return rows


def _carried(carried: Carried, network: Network) -> str:
    given, made = carried.positions_in(network)
    return textwrap.fill(f"{{{given}, {made}, {{{', '.join(map(str, carried.initial_bytes()))}}}}}", 100)


def _too_old(release: str) -> str:
    major, minor = LIBRARY_VERSIONS[release]
    return f"{{{major}, {minor}, {literal(release)}}}"


def header_text(network: Network, file_name: str, class_name: str, release: str) -> str:
    """`release` is the oldest that loads the file."""
    record, stream = ConversionRecord.of(network), Stream(network)
    frames = {name: f", frames of {pixels.order.upper()} bytes" for name, pixels in record.pixels.items()}
    counts = {
        name: f", padded on axis {axis}; {literal(count)} says how many entries are real"
        for name, (axis, count) in record.padded_outputs.items()
    }
    older = RELEASES[: RELEASES.index(release)]
    shared_text = f"{MODEL_SOURCE.read_text()}\n{(_FOLDER / 'session.hpp').read_text()}"
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["literal"] = literal
    return environment.get_template("class.hpp.jinja").render(
        version=__version__,
        file_name=file_name,
        name=class_name,
        # Another file's class of the same name must be a compiler's error, and not be skipped.
        guard=f"ARMNNC_{class_name}_{zlib.crc32(repr((file_name, network.inputs, network.outputs)).encode()):x}",
        shared_text=shared_text,
        checksum=zlib.crc32(shared_text.encode()),
        inputs=_members(stream.inputs, network.inputs, "input", record.signature_names.inputs, frames),
        outputs=_members(stream.outputs, network.outputs, "output", record.signature_names.outputs, counts),
        supplied=_members(stream.supplied, network.inputs, "input", {}, {}),
        decoding=stream.decoding,
        tokens_per_run=stream.tokens_per_run,
        expected_inputs=_expected(network.inputs),
        expected_outputs=_expected(network.outputs),
        carried=[_carried(each, network) for each in stream.carried],
        too_old=[_too_old(each) for each in older],
    )
