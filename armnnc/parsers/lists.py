"""ONNX's sequences of tensors. They exist only while building."""

from collections.abc import Sequence

from armnnc.builder import Builder
from armnnc.builder.lengths import Size, refuse
from armnnc.builder.padded import sizes_of
from armnnc.network import TensorInfo, Value
from armnnc.network.shapes import require


class Listed(Value):
    """If the data decides how many items there are, they lie `stacked` along an open first axis instead."""

    def __init__(self, items: Sequence[Value] = (), stacked: Value | None = None) -> None:
        super().__init__(TensorInfo((0,)))
        self._items = list(items)
        self.stacked = stacked

    @property
    def items(self) -> list[Value]:
        return refuse("picks from a sequence") if self.stacked else self._items

    @property
    def length(self) -> Size:
        return sizes_of(self.stacked)[0] if self.stacked else len(self._items)

    def as_a_tensor(self, b: Builder) -> Value | None:
        """None if it is empty, and so has no type."""
        if self.stacked or not self._items:
            return self.stacked
        if len({sizes_of(item) for item in self._items}) > 1:
            refuse("puts tensors of several shapes into a sequence")
        return b.stack(self._items, 0)


def listed(value: Value) -> Listed:
    require(isinstance(value, Listed), "the input is no sequence")
    return value if isinstance(value, Listed) else Listed()
