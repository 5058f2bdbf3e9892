"""Opens the files that the commands work on."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from armnnc.api.survey import weight_files
from armnnc.errors import InvalidModelError, NetworkError, OutputError
from armnnc.files import InputFile, PathLike, opened, reading, would_replace
from armnnc.network import Network
from armnnc.options.conversion import Options
from armnnc.parsers.formats import format_of, opened_model, read_source
from armnnc.parsers.scope import Lowerable
from armnnc.reports.report import FileRecord, Report
from armnnc.serializer.reader import read_network


def unchecked_network_in(file: InputFile) -> Network:
    """For verification, which blames a layer whose shapes do not fit."""
    if format_of(file) != "armnn":
        raise InvalidModelError(f"{file.name} is a source model, not a .armnn file; convert it first")
    return read_network(file.content, file.name)


def network_in(file: InputFile) -> Network:
    network = unchecked_network_in(file)
    try:
        network.validate()
    except NetworkError as error:
        raise InvalidModelError(f"{file.name} is damaged: {error}") from error
    return network


@contextmanager
def opened_source(path: PathLike, report: Report, options: Options) -> Iterator[InputFile]:
    with opened_model(path) as file:
        report.source = FileRecord.of(os.fspath(path), "", file.content, digest=options.provenance)
        found = format_of(file)
        report.source = replace(report.source, format=found if found in ("tflite", "armnn") else "onnx")
        yield file


def _digest_of(path: PathLike) -> str:
    import hashlib

    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def read_graph(file: InputFile, report: Report, options: Options, subgraph: int = 0) -> Lowerable:
    """Also records the files that hold the model's weights."""
    graph = read_source(file, options.signature, subgraph)
    for path in weight_files(graph, file.path):
        folder = Path(file.name).parent
        shown = folder / Path(path).relative_to(folder.resolve()) if folder.resolve() in Path(path).parents else path
        with reading(path):
            digest = _digest_of(path) if options.provenance else None
            report.external_files.append(FileRecord(os.fspath(shown), "weights", os.path.getsize(path), digest))
    return graph


def refuse_to_replace_model(destination: PathLike) -> None:
    """By its content, whatever its name. A slip such as `-o *.onnx` must not cost a source model."""
    if not would_replace(destination):
        return
    with suppress(InvalidModelError), opened(destination) as file:
        if (found := format_of(file)) != "armnn":
            kind = "a TfLite" if found == "tflite" else "an ONNX"
            raise OutputError(f"cannot write {os.fspath(destination)}: it is {kind} model")
