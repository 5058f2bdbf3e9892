"""What can be known of a model before it is converted: the files that it is made of, and the options that fit it."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from armnnc.errors import UsageError
from armnnc.files import STANDARD_STREAM, PathLike
from armnnc.parsers.bindings import unique_names
from armnnc.parsers.formats import opened_model, read_source, source_format
from armnnc.parsers.source import Graph, Port
from armnnc.samples.names import find_by_name


def weight_files(graph: Graph, model: PathLike) -> list[str]:
    """The files beside the model that hold its weights."""
    return [path for path in graph.data_files() if path != os.path.realpath(model)]


class Survey(NamedTuple):
    """`inputs` is None for a model that cannot be read."""

    weight_files: Sequence[str] = ()
    inputs: Sequence[Port] | None = None

    def has_symbol(self, symbol: str) -> bool:
        return any(symbol in (port.shape or ()) for port in self.inputs or ())

    def input_for(self, name: str | int, shape: Sequence[int | str]) -> Port | None:
        """The input that a name or position stands for, if it has the rank of that shape."""
        ports = self.inputs or ()
        try:
            port = ports[find_by_name(name, unique_names([port.name for port in ports]), "input")]
        except UsageError:
            return None
        return port if port.shape is None or max(len(port.shape), 1) == len(shape) else None


def survey(model: PathLike, signature: str | None = None) -> Survey:
    """Leaves a pipe unread. What is wrong with a model is for its conversion to report."""
    if os.fspath(model) != STANDARD_STREAM and os.path.isfile(model):
        with suppress(Exception), opened_model(model) as file:
            graph = read_source(file, signature if source_format(file) == "tflite" else None)
            return Survey(weight_files(graph, model), [graph.port(key) for key in graph.inputs])
    return Survey()
