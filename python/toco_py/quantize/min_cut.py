"""The minimum cut of a network, which is the cheapest way to give each node one of two labels."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Hashable

NEGLIGIBLE = 1e-9


class Network:
    def __init__(self) -> None:
        self._excess: dict[Hashable, float] = defaultdict(float)
        self._capacity: dict[Hashable, dict[Hashable, float]] = defaultdict(lambda: defaultdict(float))

    def add_gain(self, node: Hashable, gain: float) -> None:
        """Choosing the node saves this much."""
        self._excess[node] += gain

    def add_edge(self, start: Hashable, end: Hashable, cost: float) -> None:
        """Choosing `start` without `end` costs this much."""
        self._capacity[start][end] += cost

    def cheapest_choice(self) -> set[Hashable]:
        """Each gain flows to the nearest losses. What it reaches once it can flow no further is chosen."""
        chosen: set[Hashable] = set()
        for start in list(self._excess):
            while self._excess[start] > NEGLIGIBLE and start not in chosen:
                parents, end = self._search(start, chosen)
                if end is None:
                    chosen.update(parents)
                else:
                    self._push(start, end, parents)
        return chosen

    def _search(self, start: Hashable, chosen: set[Hashable]) -> tuple[dict[Hashable, Hashable], Hashable | None]:
        parents, pending = {start: start}, deque([start])
        while pending:
            node = pending.popleft()
            if self._excess[node] < -NEGLIGIBLE:
                return parents, node
            for neighbour, capacity in self._capacity[node].items():
                if capacity > NEGLIGIBLE and neighbour not in parents and neighbour not in chosen:
                    parents[neighbour] = node
                    pending.append(neighbour)
        return parents, None

    def _push(self, start: Hashable, end: Hashable, parents: dict[Hashable, Hashable]) -> None:
        path, node = [], end
        while node != start:
            path.append((parents[node], node))
            node = parents[node]
        flow = min(self._excess[start], -self._excess[end], *(self._capacity[a][b] for a, b in path))
        self._excess[start] -= flow
        self._excess[end] += flow
        for a, b in path:
            self._capacity[a][b] -= flow
            self._capacity[b][a] += flow
