"""Loads, saves and runs networks."""

from collections.abc import Mapping
from typing import Any

from armnnc.api.loading import network_in
from armnnc.files import PathLike, StagedFile, opened, writing
from armnnc.network import Network
from armnnc.network.tensor import Array
from armnnc.options.running import StreamOptions
from armnnc.platforms import DEFAULT_RELEASE
from armnnc.samples.checks import without_fixed
from armnnc.serializer.writer import write_network
from armnnc.streams.feeder import Feeder
from armnnc.streams.graphs import Graphs
from armnnc.streams.hosts import ReferenceHost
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
    file = model if isinstance(model, Network) else load(model)
    names = [each.name for each in file.inputs]
    carries = isinstance(inputs, Mapping) and len(
        without_fixed(file.contract.but(is_checked=False), inputs, names)
    ) < len(names)
    graphs = Graphs(file, carries=carries, checks=check)
    feeder = Feeder(graphs, ReferenceHost(file), StreamOptions(truncate=truncate), trims=False)
    return feeder.run(feeder.samples_of(inputs))
