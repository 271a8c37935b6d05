"""Gives buffers their offsets in the arena."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence

from toco_py.targets.tflite.arena.lifetimes import Buffer, bytes_by_step

STEPS_PER_BUCKET = 16
MAX_PLACEMENTS, MAX_ROUNDS = 2000, 5  # of the search for a tighter plan


class _Occupancy:
    """What has been placed, as (first byte, end, first step, last step), in buckets of steps."""

    def __init__(self) -> None:
        self._born: dict[int, list[tuple[int, int, int, int]]] = defaultdict(list)
        self._carried_in: dict[int, list[tuple[int, int, int, int]]] = defaultdict(list)

    def add(self, buffer: Buffer) -> None:
        for shift, part in buffer.parts():
            entry = (buffer.offset + shift, buffer.offset + shift + part.size, part.first, part.last)
            first, *later = _buckets(part)
            self._born[first].append(entry)
            for bucket in later:
                self._carried_in[bucket].append(entry)

    def lowest_offset(self, buffer: Buffer) -> int:
        collisions = []  # open intervals of offsets
        for shift, part in buffer.parts():
            buckets, reach, begin, end = _buckets(part), shift + part.size, part.first, part.last
            near = itertools.chain(self._carried_in[buckets[0]], *(self._born[bucket] for bucket in buckets))
            collisions += [(low - reach, high - shift) for low, high, a, b in near if a <= end and begin <= b]
        offset = 0
        for low, high in sorted(collisions):
            if low >= offset:
                break
            offset = max(offset, high)
        return offset


def _buckets(buffer: Buffer) -> range:
    return range(buffer.first // STEPS_PER_BUCKET, buffer.last // STEPS_PER_BUCKET + 1)


def first_fit(buffers: Sequence[Buffer], fixed: Sequence[Buffer] = ()) -> int:
    """Puts each buffer in turn at the lowest offset that is free for its whole life. Returns the bytes spanned."""
    occupancy = _Occupancy()
    for buffer in fixed:
        occupancy.add(buffer)
    for buffer in buffers:
        buffer.offset = occupancy.lowest_offset(buffer)
        occupancy.add(buffer)
    return max((buffer.offset + buffer.size for buffer in (*fixed, *buffers)), default=0)


def _largest_first(buffers: Sequence[Buffer]) -> list[Buffer]:
    """Of two equal ones, the interpreter's greedy planner takes the later first."""
    return sorted(buffers, key=lambda buffer: buffer.size)[::-1]


def place_as_interpreter(buffers: Sequence[Buffer], fixed: Sequence[Buffer] = ()) -> int:
    return first_fit(_largest_first(buffers), fixed)


def place_tightly(buffers: Sequence[Buffer]) -> int:
    """Tries the largest first and the longest-lived first. After each try, those that stick out go to the front."""
    parts = [part for buffer in buffers for _, part in buffer.parts()]
    least = max(bytes_by_step(parts, max((buffer.last for buffer in buffers), default=0)))
    rounds = max(min(MAX_PLACEMENTS // (len(parts) + 1), MAX_ROUNDS), 1)
    best, best_end = _largest_first(buffers), math.inf
    for order in (best, sorted(best, key=lambda buffer: buffer.first - buffer.last)):
        for _ in range(rounds):
            if (end := first_fit(order)) <= least:
                return end
            if end < best_end:
                best, best_end = order, end
            order = sorted(order, key=lambda buffer: buffer.offset + buffer.size <= least)
    return first_fit(best)
