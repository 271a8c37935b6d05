"""Gives buffers their offsets in the arena."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from toco_py.targets.tflite.arena.lifetimes import Buffer, bytes_by_step

STEPS_PER_BUCKET = 16
MAX_PLACEMENTS, MAX_ROUNDS = 10_000, 24  # of the search for a tighter plan


def first_fit(buffers: Iterable[Buffer], fixed: Iterable[Buffer] = ()) -> int:
    """Puts each buffer in turn into the lowest gap that is free for its whole life. Returns the bytes spanned."""
    buckets: dict[int, list[Buffer]] = defaultdict(list)
    end = 0
    for is_fixed, group in ((True, fixed), (False, buffers)):
        for buffer in group:
            first, last = buffer.first, buffer.last
            near = [buckets[at] for at in range(first // STEPS_PER_BUCKET, last // STEPS_PER_BUCKET + 1)]
            if not is_fixed:
                taken = {(b.offset, b.size) for bucket in near for b in bucket if b.first <= last and first <= b.last}
                buffer.offset = _lowest_gap(taken, buffer.size)
            for bucket in near:
                bucket.append(buffer)
            end = max(end, buffer.offset + buffer.size)
    return end


def _lowest_gap(taken: Iterable[tuple[int, int]], size: int) -> int:
    free = 0
    for offset, length in sorted(taken):
        if offset - free >= size:
            break
        free = max(free, offset + length)
    return free


def _largest_first(buffers: Sequence[Buffer]) -> list[Buffer]:
    """Of two equal ones, the interpreter's greedy planner takes the later first."""
    return sorted(buffers, key=lambda buffer: buffer.size)[::-1]


def place_as_interpreter(buffers: Sequence[Buffer], fixed: Iterable[Buffer] = ()) -> int:
    return first_fit(_largest_first(buffers), fixed)


def place_tightly(buffers: Sequence[Buffer]) -> int:
    """Starts as the interpreter does, and then lets the buffer that lies highest choose first, again and again."""
    least = max(bytes_by_step(buffers, max((buffer.last for buffer in buffers), default=0)))
    order = best = _largest_first(buffers)
    end = best_end = first_fit(order)
    for _ in range(min(MAX_PLACEMENTS // (len(buffers) + 1), MAX_ROUNDS)):
        if end <= least:
            break
        highest = max(order, key=lambda buffer: buffer.offset + buffer.size)
        order = [highest, *(buffer for buffer in order if buffer is not highest)]
        if (end := first_fit(order)) < best_end:
            best, best_end = order, end
    return best_end if order is best else first_fit(best)
