"""Compares two .armnn files: what they are made of, and what they compute."""

import os

from armnnc.api.loading import network_in
from armnnc.diffing.differences import Differences
from armnnc.diffing.outputs import compare_outputs
from armnnc.files import PathLike, opened
from armnnc.network import Network
from armnnc.options.verification import SampleOptions
from armnnc.progress import Progress, no_progress
from armnnc.reports.comparison import Comparison
from armnnc.reports.report import FileRecord
from armnnc.samples.choice import samples_for


def _read(path: PathLike) -> tuple[FileRecord, Network]:
    with opened(path) as file:
        return FileRecord.of(os.fspath(path), "armnn", file.content, digest=True), network_in(file)


def diff_files(
    first: PathLike, second: PathLike, options: SampleOptions, progress: Progress = no_progress
) -> Comparison:
    """The samples are made for the first file's inputs."""
    (record_a, a), (record_b, b) = _read(first), _read(second)
    samples = samples_for(a, options)
    found = Differences(a, b)
    comparison = Comparison(record_a, record_b, found.bindings, found.layers, found.weights, found.renamed_layers)
    compare_outputs(a, b, samples, comparison, progress, "data" if options.data else "generated")
    return comparison
