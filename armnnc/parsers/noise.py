"""Random operators. Arm NN has no source of randomness, so the application draws the numbers."""

from collections.abc import Sequence

from armnnc.builder.lengths import Size, any_open, room_for
from armnnc.builder.padded import with_sizes
from armnnc.errors import UnsupportedModelError
from armnnc.network import DataType, TensorInfo, Value
from armnnc.network.contract import Noise
from armnnc.network.shapes import require
from armnnc.parsers.opening import input_axes
from armnnc.parsers.scope import Scope
from armnnc.parsers.source import Node

LIMITS = "becomes an input; not inside a subgraph"


def random_input(
    scope: Scope, node: Node, sizes: Sequence[Size], data_type: DataType | None, distribution: str
) -> Value:
    """An input with the name of the node's output."""
    if scope.depth:
        raise UnsupportedModelError("it draws random numbers inside a subgraph, where no input can stand in for it")
    if data_type is None or not data_type.is_float:
        raise UnsupportedModelError("its random numbers must be float32 or float16")
    shape = room_for(sizes)
    require(min(shape, default=1) > 0, f"shape {list(shape)} is empty")
    network, key = scope.b.draft.network, node.writes[0]
    scope.b.draft.note("note", f"{node.location} has become the input {key!r}: feed it {distribution} in each run")
    noise = network.add_input(key, TensorInfo(shape, data_type), scope.graph.binding_id(key, len(network.inputs)))
    noise = with_sizes(scope.b, noise, sizes)
    network.contract = network.contract.with_input(key, role=Noise(is_padded=any_open(sizes)), axes=input_axes(noise))
    return noise
