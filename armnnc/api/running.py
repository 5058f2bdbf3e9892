"""Runs a .armnn file on the user's data files, and saves the outputs."""

import io
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from armnnc.api.loading import network_in, refuse_to_replace_model
from armnnc.errors import UsageError
from armnnc.files import PathLike, opened, refuse_to_overwrite, write_file
from armnnc.network import Network
from armnnc.network.tensor import Array
from armnnc.options.running import RunOptions
from armnnc.options.verification import DataOptions, SampleOptions
from armnnc.runner import Runner, RunnerOptions, check_command
from armnnc.runner.hosting import RunnerHost
from armnnc.samples.arrays import ArraySamples, Samples
from armnnc.samples.choice import samples_for
from armnnc.samples.files import FileSamples
from armnnc.samples.folders import data_files
from armnnc.streams.feeder import Feeder
from armnnc.streams.graphs import Graphs
from armnnc.streams.hosts import ReferenceHost


def _samples(graphs: Graphs, given: DataOptions) -> Samples:
    if not given.data:
        return ArraySamples(graphs.interface.inputs, {})
    samples = samples_for(graphs.interface, SampleOptions(**vars(given)), as_given=True)
    assert isinstance(samples, FileSamples)
    samples.require_picture_scales()
    return samples


def _graphs_and_samples(network: Network, given: DataOptions, *, checks: bool) -> tuple[Graphs, Samples]:
    """Nothing is carried or supplied if the data has all the file's inputs."""
    graphs = Graphs(network, checks=checks)
    if graphs.largest.carried:
        with suppress(UsageError):
            whole = Graphs(network, carries=False, checks=checks)
            samples = _samples(whole, given)
            samples[0]  # a picture is held against the inputs only when it is read
            return whole, samples
    return graphs, _samples(graphs, given)


def _runner_options(options: RunOptions) -> RunnerOptions:
    usual = RunnerOptions.of(options.runner_backends or ("CpuRef",), options)
    return replace(usual, threads=options.threads, kernel_folder=options.kernel_folder, tune=options.tune)


def _archived(outputs: Mapping[str, Array]) -> bytes:
    """numpy.savez takes names as keyword arguments, so it cannot store an output called "file"."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, array in outputs.items():
            entry_name = f"{name}.npy".encode(errors="backslashreplace").decode()
            with archive.open(zipfile.ZipInfo(entry_name), "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, array, allow_pickle=False)
    return content.getvalue()


def run_file(
    model: PathLike, given: DataOptions, options: RunOptions, destination: PathLike
) -> tuple[dict[str, Array], list[Path]]:
    """The outputs, and the file that each of their rows comes from."""
    refuse_to_overwrite(destination, [model, *(file for path in given.data for file in data_files(path))])
    refuse_to_replace_model(destination)
    settings = _runner_options(options)
    if options.runner is not None:
        check_command(options.runner, settings.backends)
    with opened(model) as file:
        network = network_in(file)
        graphs, samples = _graphs_and_samples(network, given, checks=options.check)
        if options.runner is None:
            outputs = Feeder(graphs, ReferenceHost(network), options, trims=False).run(samples)
        else:
            with Runner(options.runner, settings) as runner:
                host = RunnerHost(runner, file.content, network, options.keep_sizes)
                host.start(graphs.largest.carried)
                outputs = Feeder(graphs, host, options, trims=True).run(samples)
    write_file(destination, _archived(outputs))
    return outputs, samples.files() if isinstance(samples, FileSamples) else []
