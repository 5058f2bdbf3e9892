"""Loads, saves and runs networks."""

from collections.abc import Mapping
from typing import Any

from armnnc.api.loading import network_in
from armnnc.files import PathLike, StagedFile, opened, writing
from armnnc.network import Network
from armnnc.network.tensor import Array
from armnnc.options.running import StreamOptions
from armnnc.platforms import DEFAULT_RELEASE
from armnnc.samples.arrays import ArraySamples
from armnnc.samples.checks import without_fixed
from armnnc.samples.names import signature_aliases
from armnnc.serializer.writer import write_network
from armnnc.streams.feeder import Feeder, as_hosted, in_reference_pass
from armnnc.streams.stream import Stream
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


def run(
    model: Network | PathLike, inputs: Mapping[Any, Any], *, truncate: bool = False, check: bool = True
) -> dict[str, Array]:
    """Runs the CPU reference pass. Inputs go by name or position; quantised outputs are the stored integers.

    State and caches that are not given start afresh, and are carried from one of the samples to the next.
    """
    options = StreamOptions(truncate=truncate, check=check)
    _, network = as_hosted(model if isinstance(model, Network) else load(model), options)
    names = [each.name for each in network.inputs]
    inputs = without_fixed(network.contract, inputs, names)
    stream = Stream(network, carries=len(inputs) < len(names))
    feeder = Feeder(network, stream, options, trims=False)
    if stream.carried:
        return feeder.run(feeder.samples_of(inputs), in_reference_pass(network, stream))
    aliases = signature_aliases(network)
    arrays = {aliases.get(key, key): array for key, array in inputs.items()}
    return feeder.run(ArraySamples(network.inputs, arrays, network.contract), in_reference_pass(network, stream))
