"""Which tensors can lie within others, when the file brings its own memory plan.

A slice or a reshaped tensor lies within its source and a part within its concatenation, so that the kernel copies
each byte onto itself. An elementwise operator writes over an operand that nothing else needs.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from toco_py.ir.model import Array
from toco_py.targets.tflite.arena.kernel_memory import ALIGNMENT
from toco_py.targets.tflite.arena.lifetimes import Buffer
from toco_py.targets.tflite.builtin import Builtin
from toco_py.targets.tflite.file.buffers import byte_size

RESHAPES = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS")
IN_PLACE = frozenset(
    "ADD SUB MUL MAXIMUM MINIMUM RELU RELU6 LEAKY_RELU PRELU HARD_SWISH LOGISTIC TANH QUANTIZE".split()  # noqa: SIM905
)


def shared_blocks(operators: Sequence[Builtin], buffers: Sequence[Buffer]) -> list[Buffer]:
    """New buffers, whose guests are the given ones."""
    nests = _Nests(buffers)
    for operator in operators:  # these come first, because they save the most
        if operator.code == "CONCATENATION":
            for x, offset in _parts(operator):
                if len(operator.inputs) > 2 or not _is_small(x, operator.outputs[0]):
                    nests.put(x, operator.outputs[0], offset)
    for operator in operators:
        if operator.code in RESHAPES:
            x, y = operator.operands[0], operator.outputs[0]
            if not nests.put(y, x):
                nests.put(x, y)
        elif operator.code == "SLICE" and (start := start_of_run(operator)) is not None:
            x, y = operator.operands[0], operator.outputs[0]
            if not (_is_small(y, x) and nests.outlives(y, x)):
                nests.put(y, x, start)
    for step, operator in enumerate(operators):
        if operator.code in IN_PLACE:
            nests.overwrite(operator.operands, operator.outputs[0], step)
    guests = defaultdict(list)
    for buffer in buffers:
        host, offset = nests.outermost(buffer)
        guests[host].append((buffer, offset))
    blocks = []
    for host, own in guests.items():
        blocks.append(Buffer(host.size, min(guest.first for guest, _ in own), nests.last[host]))
        blocks[-1].guests = own
    return blocks


def is_contiguous(x: Array, axis: int) -> bool:
    """Whether a range of this axis is one run of bytes."""
    return math.prod(x.static_shape[:axis]) == 1


def _is_small(part: Array, whole: Array) -> bool:
    """Copying such a part costs less than keeping room for the whole for as long as the part lives."""
    return 3 * byte_size(part) <= byte_size(whole)


def _parts(concatenation: Builtin) -> Iterator[tuple[Array, int]]:
    offset = 0
    if is_contiguous(concatenation.outputs[0], concatenation.int_option("axis")):
        for x in concatenation.operands:
            yield x, offset
            offset += byte_size(x)


def start_of_run(slice_: Builtin) -> int | None:
    """The offset of a slice in its source, if it is one run of bytes there."""
    (x, begin, _), (y,) = slice_.operands, slice_.outputs
    cut = [axis for axis in range(x.rank) if x.shape[axis] != y.shape[axis]]
    if not begin.constant or not is_contiguous(y, max(cut, default=0)):
        return None
    starts: list[int] = begin.value.tolist()
    return sum(start * math.prod(x.static_shape[axis + 1 :]) for axis, start in enumerate(starts)) * x.dtype.itemsize


class _Nests:
    """A forest of buffers, each within its host."""

    def __init__(self, buffers: Sequence[Buffer]) -> None:
        self._buffers = {buffer.tensor: buffer for buffer in buffers if buffer.tensor}
        self._hosts: dict[Buffer, tuple[Buffer, int]] = {}
        self.last = {buffer: buffer.last for buffer in buffers}  # of an outermost buffer: with all that it holds

    def outermost(self, buffer: Buffer) -> tuple[Buffer, int]:
        path = []
        while buffer in self._hosts:
            path.append(buffer)
            buffer = self._hosts[buffer][0]
        offset = 0
        for inner in reversed(path):
            offset += self._hosts[inner][1]
            self._hosts[inner] = buffer, offset
        return buffer, offset

    def outlives(self, x: Array, other: Array) -> bool:
        return other in self._buffers and self._buffers[x].last > self._buffers[other].last

    def put(self, x: Array, within: Array, offset: int = 0) -> bool:
        guest, host = self._buffers.get(x), self._buffers.get(within)
        if not guest or not host or guest in self._hosts or offset % ALIGNMENT:
            return False
        outer = self.outermost(host)[0]
        if outer is not guest:
            self._hosts[guest] = host, offset
            self.last[outer] = max(self.last[outer], self.last[guest])
        return True

    def overwrite(self, operands: Sequence[Array], y: Array, step: int) -> None:
        hosts = {x: self.outermost(self._buffers[x])[0] for x in operands if x in self._buffers}
        for x, host in hosts.items():
            is_whole = host.size == self._buffers[x].size and (x.shape, x.dtype) == (y.shape, y.dtype)
            if is_whole and self.last[host] == step and list(hosts.values()).count(host) == 1 and host.tensor:
                self.put(host.tensor, y)
                return
