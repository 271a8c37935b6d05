"""Orders the operators of a subgraph for the least peak memory.

The best order is too slow to find. This takes the better of the given order and a depth-first one, and improves it
by a beam search whose width shrinks as the graph grows.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from toco_py.ir.model import Array
from toco_py.targets.tflite.arena.kernel_memory import aligned, scratch_sizes
from toco_py.targets.tflite.arena.lifetimes import arena_bytes, buffers_of, bytes_by_step
from toco_py.targets.tflite.builtin import RESOURCE, Builtin
from toco_py.targets.tflite.subgraph import Subgraph

MAX_STATES, MAX_WIDTH = 4096, 64  # of one search, and of its beam
MAX_CHOICES = 8  # the ready operators that one state tries
MAX_SEARCHES = 3


def order_for_memory(subgraph: Subgraph) -> Subgraph:
    peak = _peak(subgraph)
    least = max(map(_own_bytes, subgraph.operators), default=0)
    if peak <= least:
        return subgraph
    if (other_peak := _peak(other := _in_order(subgraph, _depth_first(subgraph)))) < peak:
        subgraph, peak = other, other_peak
    width = min(MAX_STATES // max(len(subgraph.operators), 1), MAX_WIDTH)
    for _ in range(MAX_SEARCHES):
        if peak <= least or not width or not (order := _Search(subgraph).order_below(peak, width)):
            break
        subgraph = _in_order(subgraph, order)
        peak = _peak(subgraph)
    return subgraph


def _peak(subgraph: Subgraph) -> int:
    return max(bytes_by_step(buffers_of(subgraph), len(subgraph.operators)))


def _own_bytes(operator: Builtin) -> int:
    return sum(map(arena_bytes, {*operator.operands, *operator.outputs})) + _scratch_bytes(operator)


def _scratch_bytes(operator: Builtin) -> int:
    return sum(map(aligned, scratch_sizes(operator)))


def _in_order(subgraph: Subgraph, order: Sequence[int]) -> Subgraph:
    result = subgraph.emptied()
    result.operators += [subgraph.operators[at] for at in order]
    return result


def _predecessors(subgraph: Subgraph) -> list[list[int]]:
    """For each operator, those that must run before it. All that may touch state keep their order."""
    made_by: dict[Array, int] = {}
    result: list[list[int]] = []
    stateful: list[int] = []
    for at, operator in enumerate(subgraph.operators):
        before = [made_by[x] for x in operator.operands if x in made_by]
        has_state = any(x.dtype == RESOURCE or x in subgraph.variables for x in (*operator.operands, *operator.outputs))
        if has_state or operator.custom or operator.called_subgraphs():
            before += stateful
            stateful = [at]
        result.append(list(dict.fromkeys(before)))
        made_by.update(dict.fromkeys(operator.outputs, at))
    return result


def _depth_first(subgraph: Subgraph) -> list[int]:
    """Each operator just before it is needed. Of two operands, the one that frees more on its way comes first."""
    predecessors = _predecessors(subgraph)
    peaks: list[int] = []
    drops: list[int] = []
    for operator, before in zip(subgraph.operators, predecessors):
        peaks.append(max([_own_bytes(operator), *(peaks[at] for at in before)]))
        drops.append(peaks[-1] - sum(map(arena_bytes, operator.outputs)))
    needed = {at for before in predecessors for at in before}
    pending = sorted((at for at in reversed(range(len(drops))) if at not in needed), key=drops.__getitem__)
    order: dict[int, None] = {}
    while pending:
        if missing := [at for at in reversed(predecessors[pending[-1]]) if at not in order]:
            pending += sorted(missing, key=drops.__getitem__)
        else:
            order[pending.pop()] = None
    return list(order)


class _State(NamedTuple):
    live: int
    peak: int
    done: int  # a bit for each operator
    ready: list[int]
    last: int
    previous: _State | None


class _Search:
    def __init__(self, subgraph: Subgraph) -> None:
        operators, predecessors = subgraph.operators, _predecessors(subgraph)
        self.needs = [sum(1 << at for at in before) for before in predecessors]
        self.successors: list[list[int]] = [[] for _ in operators]
        users: dict[Array, int] = defaultdict(int)
        for at, operator in enumerate(operators):
            for before in predecessors[at]:
                self.successors[before].append(at)
            for x in (*operator.operands, *operator.outputs):
                users[x] |= 1 << at
        sizes = {buffer.tensor: buffer.size for buffer in buffers_of(subgraph) if buffer.tensor}
        freed = sizes.keys() - subgraph.outputs
        self.made = [sum(sizes.get(y, 0) for y in operator.outputs) for operator in operators]
        self.scratch = list(map(_scratch_bytes, operators))
        self.frees = [[(users[x], sizes[x]) for x in freed & {*each.operands, *each.outputs}] for each in operators]
        live = sum(sizes.get(x, 0) for x in set(subgraph.inputs) if x in users or x not in freed)
        self.start = _State(live, 0, 0, [at for at, needs in enumerate(self.needs) if not needs], -1, None)

    def order_below(self, bound: int, width: int) -> list[int] | None:
        beam = [self.start]
        for _ in self.needs:
            best: dict[int, _State] = {}
            for state in (following for earlier in beam for following in self._next(earlier, bound)):
                if state.done not in best or state.peak < best[state.done].peak:
                    best[state.done] = state
            if not best:
                return None
            beam = [self._with_ready(state) for state in heapq.nsmallest(width, best.values(), lambda s: s[:3])]
        order, state = [], beam[0]
        while state.previous:
            order.append(state.last)
            state = state.previous
        return order[::-1]

    def _next(self, state: _State, bound: int) -> Iterator[_State]:
        for at in state.ready[:MAX_CHOICES]:
            live, done = state.live + self.made[at], state.done | 1 << at
            if (peak := max(state.peak, live + self.scratch[at])) < bound:
                live -= sum(size for users, size in self.frees[at] if users & done == users)
                yield _State(live, peak, done, state.ready, at, state)

    def _with_ready(self, state: _State) -> _State:
        freed = [at for at in self.successors[state.last] if self.needs[at] & state.done == self.needs[at]]
        ready = sorted(state.ready + freed)
        ready.remove(state.last)
        return state._replace(ready=ready)
