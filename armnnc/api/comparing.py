"""Compares two .armnn files: what they are made of, and what they compute."""

import os
from typing import TypeVar

from msgspec.structs import replace

from armnnc.api.loading import network_in
from armnnc.diffing.differences import Differences
from armnnc.diffing.outputs import compare_outputs
from armnnc.files import PathLike, opened
from armnnc.network import Network
from armnnc.network.contract_text import graph_text
from armnnc.options.verification import SampleOptions
from armnnc.progress import Progress, no_progress
from armnnc.reports.comparison import Change, Comparison, WeightChange
from armnnc.reports.report import FileRecord
from armnnc.samples.choice import samples_for

C = TypeVar("C", Change, WeightChange)


def _read(path: PathLike) -> tuple[FileRecord, Network]:
    with opened(path) as file:
        return FileRecord.of(os.fspath(path), "armnn", file.content, digest=True), network_in(file)


def _within(graph: str, changes: list[C]) -> list[C]:
    return [replace(each, subject=f"{each.subject} of {graph}") for each in changes]


def _compare_sizes(a: Network, b: Network, comparison: Comparison) -> None:
    """The graphs of a file differ alike, so only the first that does is gone into."""
    old, new = ({graph_text(each.contract): each for each in file.variants} for file in (a, b))
    for name in (name for name in old if name in new):
        if comparison.equal:
            found = Differences(old[name], new[name])
            comparison.bindings += _within(name, found.bindings)
            comparison.layers += _within(name, found.layers)
            comparison.weights += _within(name, found.weights)
    for change, names, others in (("removed", old, new), ("added", new, old)):
        comparison.bindings += (Change(change, name, ["a Session runs it"]) for name in names if name not in others)


def diff_files(
    first: PathLike, second: PathLike, options: SampleOptions, progress: Progress = no_progress
) -> Comparison:
    """The samples are made for the first file's inputs."""
    (record_a, a), (record_b, b) = _read(first), _read(second)
    samples = samples_for(a, options)
    found = Differences(a, b)
    comparison = Comparison(record_a, record_b, found.bindings, found.layers, found.weights, found.renamed_layers)
    _compare_sizes(a, b, comparison)
    compare_outputs(a, b, samples, comparison, progress, "data" if options.data else "generated")
    return comparison
