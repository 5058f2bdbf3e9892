"""Loads, saves and runs networks."""

import io
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from armnnc.api.loading import network_in, refuse_to_replace_model
from armnnc.errors import UnsupportedModelError
from armnnc.files import PathLike, StagedFile, opened, refuse_to_overwrite, write_file, writing
from armnnc.network import Network
from armnnc.network.tensor import Array
from armnnc.options.verification import DataOptions, SampleOptions
from armnnc.platforms import DEFAULT_RELEASE
from armnnc.reference.interpreter import Interpreter
from armnnc.reports.report import describe_bindings
from armnnc.samples.arrays import ArraySamples, Samples
from armnnc.samples.choice import samples_for
from armnnc.samples.folders import data_files
from armnnc.serializer.writer import write_network
from armnnc.target import Target


def load(path: PathLike) -> Network:
    """Reads a .armnn file, also one that Arm's tools wrote. The weights stay views of the file, except on Windows."""
    with opened(path) as file:
        return network_in(file)


def save(network: Network, destination: PathLike, *, target: str = DEFAULT_RELEASE) -> None:
    """Writes a network as it is. `check` tells whether a back end takes it."""
    Target(target)  # refuses an unknown release
    with StagedFile(destination) as staged:
        with writing(destination), staged.path.open("wb") as stream:
            write_network(network, stream, target)
        staged.commit()


def _run_samples(network: Network, samples: Samples) -> dict[str, Array]:
    try:
        interpreter = Interpreter(network)
        results = [interpreter.run([sample[binding.name] for binding in network.inputs]) for sample in samples]
    except MemoryError as error:
        raise UnsupportedModelError("the network needs more memory than this machine allows") from error
    columns = zip(network.outputs, zip(*results))
    return {binding.name: np.array(arrays[0]) if len(arrays) == 1 else np.stack(arrays) for binding, arrays in columns}


def run(model: Network | PathLike, inputs: Mapping[Any, Any]) -> dict[str, Array]:
    """Runs the CPU reference pass. Inputs go by name or position; quantised outputs are the stored integers."""
    network = model if isinstance(model, Network) else load(model)
    names = {end.name for end in network.inputs}
    aliases = {end.signature_name: end.name for end in describe_bindings(network, "inputs")}
    arrays = {key if key in names else aliases.get(key, key): array for key, array in inputs.items()}
    return _run_samples(network, ArraySamples(network.inputs, arrays))


def run_file(model: PathLike, given: DataOptions, destination: PathLike) -> dict[str, Array]:
    refuse_to_overwrite(destination, [model, *(file for path in given.data for file in data_files(path))])
    refuse_to_replace_model(destination)
    network = load(model)
    samples = samples_for(network, SampleOptions(**vars(given))) if given.data else ArraySamples(network.inputs, {})
    outputs, content = _run_samples(network, samples), io.BytesIO()
    # numpy.savez takes names as keyword arguments, so it cannot store an output called "file".
    with zipfile.ZipFile(content, "w") as archive:
        for name, array in outputs.items():
            entry_name = f"{name}.npy".encode(errors="backslashreplace").decode()
            with archive.open(zipfile.ZipInfo(entry_name), "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, array, allow_pickle=False)
    write_file(destination, content.getvalue())
    return outputs
