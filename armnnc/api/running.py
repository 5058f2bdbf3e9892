"""Runs a .armnn file on the user's data files, and saves the outputs."""

import io
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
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
from armnnc.samples.arrays import ArraySamples, Samples
from armnnc.samples.choice import samples_for
from armnnc.samples.files import FileSamples
from armnnc.samples.folders import data_files
from armnnc.streams.feeder import Feeder, as_hosted, in_reference_pass
from armnnc.streams.stream import Stream


def _samples(network: Network, stream: Stream, given: DataOptions) -> Samples:
    if not given.data:
        return ArraySamples(stream.inputs, {})
    samples = samples_for(network, SampleOptions(**vars(given)), stream.inputs)
    assert isinstance(samples, FileSamples)
    samples.require_picture_scales()
    return samples


def _stream_and_samples(network: Network, given: DataOptions) -> tuple[Stream, Samples]:
    """Nothing is carried or supplied if the data has all the file's inputs."""
    stream = Stream(network)
    if stream.carried:
        with suppress(UsageError):
            whole = Stream(network, carries=False)
            samples = _samples(network, whole, given)
            samples[0]  # a picture is held against the inputs only when it is read
            return whole, samples
    return stream, _samples(network, stream, given)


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
        graph, network = as_hosted(network_in(file), options)
        stream, samples = _stream_and_samples(network, given)
        feeder = Feeder(network, stream, options, trims=options.runner is not None)
        if options.runner is None:
            outputs = feeder.run(samples, in_reference_pass(network, stream))
        else:
            with Runner(options.runner, settings) as runner:
                runner.load_graph(file.content, graph, network, stream.carried)
                runner.set_inputs([each.input for each in stream.carried], [each.initial for each in stream.carried])
                outputs = feeder.run(samples, partial(runner.run_graph, graph))
    write_file(destination, _archived(outputs))
    return outputs, samples.files() if isinstance(samples, FileSamples) else []
