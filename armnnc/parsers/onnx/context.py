"""What an ONNX lowering can ask about its node.

A lowering gets float32 for float16, and its results are narrowed again. It gets quantised tensors as the plain
integers that ONNX sees, unless it has the trait STORED: it only moves them. With VERBATIM, nothing is converted.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import onnx

from armnnc.builder import Builder
from armnnc.network import Value
from armnnc.parsers.onnx.reader import Model
from armnnc.parsers.registry import Registry
from armnnc.parsers.scope import Lowerable, Scope
from armnnc.parsers.source import Node

onnx_op = Registry()


class Context(NamedTuple):
    scope: Scope
    node: Node
    model: Model
    subgraph: Callable[[onnx.GraphProto], Lowerable]

    @property
    def operator(self) -> str:
        return self.node.operator

    @property
    def output_count(self) -> int:
        return len(self.node.outputs)

    def wants(self, output: int) -> bool:
        return output < self.output_count and self.node.outputs[output] in self.scope.read

    def body(self, graph: onnx.GraphProto) -> Callable[[Sequence[Value]], list[Value]]:
        parsed = self.subgraph(graph)
        return lambda arguments: self.scope.call(parsed, arguments)


def note_runtime_behaviour(b: Builder, difference: str) -> None:
    """Where the two disagree, users have tested their model with ONNX Runtime, not with the specification."""
    b.draft.note("note", f"{b.origin.location} follows ONNX Runtime, which unlike the specification {difference}")


def along_channels(b: Builder, vector: Value, rank: int) -> Value:
    """Shaped to broadcast along axis 1 of a tensor of that rank."""
    return b.reshape(vector, (-1,) + (1,) * (rank - 2))
