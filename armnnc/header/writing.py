"""Fills the template of the class from a file's bindings."""

import zlib
from pathlib import Path
from typing import Literal, NamedTuple

import jinja2

from armnnc.header.description import Description, scale_and_offset
from armnnc.header.spelling import braces, literal, member_names, remark
from armnnc.network import Binding, DataType, Network
from armnnc.network.contract_text import input_text, other_terms, output_text
from armnnc.platforms import LIBRARY_VERSIONS, OLDEST_RELEASE, RELEASES
from armnnc.runner.sources import MODEL_SOURCE
from armnnc.version import __version__

# How every header has begun.
OPENING = "// Written by `armnnc header`"
_FOLDER = Path(__file__).parent
_ELEMENTS = {DataType.Float16: "armnnc::Half", DataType.Float32: "float", DataType.Boolean: "bool"}


class _Member(NamedTuple):
    """An input or output, as the class offers it."""

    identifier: str
    type: str
    arguments: str
    remark: str


def _member(description: Description, side: Literal["input", "output"], binding: Binding, identifier: str) -> _Member:
    """It is found in the last graph that has it."""
    name, contract = binding.name, description.graphs.interface.contract
    for at, graph in enumerate(description.listed):
        names = graph.stream.input_names if side == "input" else graph.stream.output_names
        if name in names:
            place = f"({at}, {names.index(name)})"
    data_type = binding.info.data_type
    element = _ELEMENTS.get(data_type, f"std::{data_type.dtype.name}_t")
    if (description.input_varies if side == "input" else description.output_varies)(name):
        kind, found = f"Array<{element}>", f"Open{side.capitalize()}{place}"
    else:
        kind, found = f"Tensor<{', '.join([element, *map(str, binding.info.shape)])}>", f"{side.capitalize()}{place}"
    terms = (input_text if side == "input" else output_text)(contract, name)
    arguments = ", ".join([found, *scale_and_offset(binding)])
    return _Member(
        identifier, f"armnnc::{kind}", arguments, f"{name!r}: {'; '.join(filter(None, (str(binding.info), terms)))}"
    )


def _members(description: Description, side: Literal["input", "output"]) -> list[_Member]:
    interface = description.graphs.interface
    bindings, aliases = getattr(interface, f"{side}s"), getattr(interface.record.signature_names, f"{side}s")
    identifiers = member_names([aliases.get(each.name, each.name) for each in bindings], side)
    return [_member(description, side, each, identifier) for each, identifier in zip(bindings, identifiers)]


def _releases(release: str) -> str:
    """A release between two targets loads some files of the later one, so it gets its chance."""
    if release == OLDEST_RELEASE:
        return f"{braces(0, 0)}, {braces(0, 0)}, {literal(release)}"
    older = RELEASES[RELEASES.index(release) - 1]
    major, minor = LIBRARY_VERSIONS[older]
    return f"{braces(major, minor)}, {braces(*LIBRARY_VERSIONS.get(release, (major + 1, 0)))}, {literal(older)}"


def header_text(file: Network, file_name: str, class_name: str, release: str) -> str:
    """`release` is the oldest that loads the file."""
    description = Description(file)
    stream = description.graphs.largest
    chosen = [symbol for symbol in description.symbols if symbol != description.filled]
    parameters = dict(zip(chosen, member_names(chosen, "length")))
    shared_text = "\n".join(path.read_text() for path in (MODEL_SOURCE, _FOLDER / "ports.hpp", _FOLDER / "session.hpp"))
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
        guard=f"ARMNNC_{class_name}_{zlib.crc32(repr((file_name, file.inputs, file.outputs)).encode()):x}",
        shared_text=shared_text,
        checksum=zlib.crc32(shared_text.encode()),
        terms=other_terms(file),
        inputs=_members(description, "input"),
        outputs=_members(description, "output"),
        symbols=list(parameters.values()),
        resized=braces(*(parameters.get(symbol, 0) for symbol in description.symbols)),
        slides=stream.decoding and stream.decoding.slides,
        carries=bool(stream.carried),
        graphs=list(map(description.spelled, description.listed)),
        settings=description.settings(),
        releases=_releases(release),
    )
