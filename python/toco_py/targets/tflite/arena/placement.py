"""Gives buffers their offsets in the arena."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from toco_py.targets.tflite.arena.lifetimes import Buffer, bytes_by_step

STEPS_PER_BUCKET = 16
MAX_PLACEMENTS, MAX_ROUNDS = 2000, 5  # of the search for a tighter plan

# By span of steps: the first byte, the end, and the first and last step of all that has been placed.
Taken: TypeAlias = "dict[int, list[tuple[int, int, int, int]]]"


def first_fit(buffers: Iterable[Buffer], fixed: Iterable[Buffer] = ()) -> int:
    """Puts each buffer in turn at the lowest offset that is free for its whole life. Returns the bytes spanned."""
    taken: Taken = defaultdict(list)
    end = 0
    for is_fixed, group in ((True, fixed), (False, buffers)):
        for buffer in group:
            if not is_fixed:
                buffer.offset = _lowest_offset(buffer, taken)
            for shift, part in buffer.parts():
                start = buffer.offset + shift
                for bucket in _buckets(part):
                    taken[bucket].append((start, start + part.size, part.first, part.last))
            end = max(end, buffer.offset + buffer.size)
    return end


def _buckets(buffer: Buffer) -> range:
    return range(buffer.first // STEPS_PER_BUCKET, buffer.last // STEPS_PER_BUCKET + 1)


def _lowest_offset(buffer: Buffer, taken: Taken) -> int:
    collisions = {  # open intervals of offsets
        (start - shift - part.size, stop - shift)
        for shift, part in buffer.parts()
        for bucket in _buckets(part)
        for start, stop, first, last in taken[bucket]
        if first <= part.last and part.first <= last
    }
    offset = 0
    for low, high in sorted(collisions):
        if low >= offset:
            break
        offset = max(offset, high)
    return offset


def _largest_first(buffers: Sequence[Buffer]) -> list[Buffer]:
    """Of two equal ones, the interpreter's greedy planner takes the later first."""
    return sorted(buffers, key=lambda buffer: buffer.size)[::-1]


def place_as_interpreter(buffers: Sequence[Buffer], fixed: Iterable[Buffer] = ()) -> int:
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
