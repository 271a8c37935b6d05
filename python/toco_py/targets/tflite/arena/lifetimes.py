"""The buffers of a subgraph, and the steps during which each is needed."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

from toco_py.ir.model import Array
from toco_py.targets.tflite.arena.kernel_memory import aligned, scratch_sizes
from toco_py.targets.tflite.builtin import RESOURCE
from toco_py.targets.tflite.file.buffers import byte_size
from toco_py.targets.tflite.subgraph import Subgraph

BEFORE = -1  # the step in which the inputs are filled


class Buffer:
    """Needed from step `first` to step `last`, both included. Without a tensor, it is a kernel's scratch."""

    __slots__ = ("size", "first", "last", "tensor", "offset", "guests", "pieces")

    def __init__(self, size: int, first: int, last: int, tensor: Array | None = None, offset: int = 0) -> None:
        self.size, self.first, self.last, self.tensor, self.offset = size, first, last, tensor, offset
        self.guests: Sequence[tuple[Buffer, int]] = ()  # the buffers that lie within this one, and where
        self.pieces: Sequence[Buffer] = ()  # if its bytes differ in how long they live; offsets are from its start

    def parts(self) -> list[tuple[int, Buffer]]:
        """Each run of bytes that has one lifetime, with its distance from the start."""
        return [(piece.offset, piece) for piece in self.pieces] or [(0, self)]


def arena_bytes(x: Array) -> int:
    return 0 if x.constant else aligned(4 if x.dtype == RESOURCE else byte_size(x))


def buffers_of(subgraph: Subgraph) -> list[Buffer]:
    """The tensors in the file's order, then the scratch. Operator i is step i; outputs outlive the last one."""
    tensors = {
        x: Buffer(size, BEFORE, BEFORE, x)
        for x in subgraph.tensors()
        if (size := arena_bytes(x)) and x not in subgraph.variables
    }
    scratch = []
    for step, operator in enumerate(subgraph.operators):
        for y in operator.outputs:
            if buffer := tensors.get(y):
                buffer.first = buffer.last = step
        for x in operator.inputs:
            if x and (buffer := tensors.get(x)):
                buffer.last = step
        scratch += [Buffer(aligned(size), step, step) for size in scratch_sizes(operator)]
    for y in tensors.keys() & subgraph.outputs:
        tensors[y].last = len(subgraph.operators)
    return [*tensors.values(), *scratch]


def bytes_by_step(buffers: Iterable[Buffer], steps: int, carried_in: bool = False) -> list[int]:
    """The bytes in use during each step and after the last; with `carried_in`, only those made in earlier steps."""
    changes = [0] * (steps + 2)
    for buffer in buffers:
        changes[buffer.first + 1 if carried_in else max(buffer.first, 0)] += buffer.size
        changes[buffer.last + 1] -= buffer.size
    return list(itertools.accumulate(changes[:-1]))


def on_one_clock(subgraphs: Sequence[Subgraph], buffers: Sequence[Sequence[Buffer]]) -> None:
    """Renumbers the steps of each subgraph's buffers, so that a called subgraph runs within its caller's step."""
    starts: list[dict[int, int]] = [{} for _ in subgraphs]
    ends: list[dict[int, int]] = [{} for _ in subgraphs]

    def run(index: int, now: int) -> int:
        starts[index].setdefault(BEFORE, now)
        ends[index][BEFORE] = now
        for step, operator in enumerate(subgraphs[index].operators):
            now += 1
            starts[index].setdefault(step, now)
            for callee in operator.called_subgraphs():
                now = run(callee, now + 1)
            ends[index][step] = now
        ends[index][len(subgraphs[index].operators)] = now
        return now

    run(0, 0)
    for own, start, end in zip(buffers, starts, ends):
        for buffer in own:  # the interpreter gives all buffers of a subgraph that is never called the same step
            buffer.first, buffer.last = start.get(buffer.first, BEFORE), end.get(buffer.last, BEFORE)
