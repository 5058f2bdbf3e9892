"""The cheapest way to part a graph's nodes into two sides, where a cost depends on the sides of one or two nodes."""

from collections import defaultdict, deque
from collections.abc import Hashable


class MinimumCut:
    """The nodes are chosen or not. Costs must not be negative, and may be infinite."""

    def __init__(self) -> None:
        # What a node saves by being chosen. In terms of flow, it is a supply, or if negative a demand.
        self._savings: dict[Hashable, float] = defaultdict(float)
        self._capacities: dict[Hashable, dict[Hashable, float]] = defaultdict(lambda: defaultdict(float))

    def cost_if_chosen(self, node: Hashable, cost: float) -> None:
        self._savings[node] -= cost

    def cost_unless_chosen(self, node: Hashable, cost: float) -> None:
        self._savings[node] += cost

    def cost_if_only(self, chosen: Hashable, other: Hashable, cost: float) -> None:
        """Due where the first is chosen and the other is not."""
        self._capacities[chosen][other] += cost

    def solve(self) -> set[Hashable]:
        """The smallest of the cheapest sets of nodes: those that a supply reaches once no more can flow."""
        chosen: set[Hashable] = set()
        for node in list(self._savings):
            while node not in chosen and self._savings[node] > 0:
                parents, end = self._search(node, chosen)
                if end is None:
                    chosen.update(parents)
                else:
                    self._augment(node, end, parents)
        return chosen

    def _search(self, start: Hashable, chosen: set[Hashable]) -> tuple[dict[Hashable, Hashable], Hashable | None]:
        """Breadth first, for the nearest demand. None can be reached through the chosen nodes."""
        parents, waiting = {start: start}, deque([start])
        while waiting:
            node = waiting.popleft()
            if self._savings[node] < 0:
                return parents, node
            for other, capacity in self._capacities[node].items():
                if capacity > 0 and other not in parents and other not in chosen:
                    parents[other] = node
                    waiting.append(other)
        return parents, None

    def _augment(self, start: Hashable, end: Hashable, parents: dict[Hashable, Hashable]) -> None:
        edges, node = [], end
        while node != start:
            edges.append((parents[node], node))
            node = parents[node]
        flow = min(self._savings[start], -self._savings[end], *(self._capacities[tail][head] for tail, head in edges))
        self._savings[start] -= flow
        self._savings[end] += flow
        for tail, head in edges:
            self._capacities[tail][head] -= flow
            self._capacities[head][tail] += flow
