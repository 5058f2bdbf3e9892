"""Disjoint sets, and the connected groups of layers."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Generic, TypeVar

from armnnc.network.graph import Layer, Value

T = TypeVar("T", bound=Hashable)


class Partition(Generic[T]):
    """Every item is alone until it is joined to another."""

    def __init__(self) -> None:
        self._parents: dict[T, T] = {}

    def find(self, item: T) -> T:
        """The item that stands for its set."""
        path = []
        while item in self._parents:
            path.append(item)
            item = self._parents[item]
        self._parents.update(dict.fromkeys(path, item))
        return item

    def join(self, first: T, second: T) -> None:
        if (root := self.find(first)) != (other := self.find(second)):
            self._parents[other] = root

    def sets(self, items: Iterable[T]) -> list[list[T]]:
        found: dict[T, list[T]] = {}
        for item in items:
            found.setdefault(self.find(item), []).append(item)
        return list(found.values())


def connected_groups(layers: Sequence[Layer], links: Callable[[Value], object] = bool) -> list[list[Layer]]:
    """The layers, in sets that are joined by the computed tensors which they read or write and `links` accepts."""
    groups: Partition[Any] = Partition()
    for layer in layers:
        for value in layer.inputs + layer.outputs:
            if not value.is_constant and links(value):
                groups.join(layer, value)
    return groups.sets(layers)
