"""How long each byte of a block is needed.

A tensor that is read strip by strip dies strip by strip, and one that is joined from strips is born so. The output of
some layers can therefore grow into the room that their input leaves.
"""

from __future__ import annotations

import bisect
import itertools
from collections import defaultdict
from collections.abc import Sequence

from toco_py.ir.model import Array
from toco_py.targets.tflite.arena.kernel_memory import ALIGNMENT, aligned
from toco_py.targets.tflite.arena.lifetimes import Buffer, arena_bytes
from toco_py.targets.tflite.arena.sharing import start_of_run
from toco_py.targets.tflite.file.buffers import byte_size
from toco_py.targets.tflite.subgraph import Subgraph


def cut_into_pieces(subgraph: Subgraph, blocks: Sequence[Buffer]) -> None:
    reads = _last_reads(subgraph)
    for block in blocks:
        needs = []
        for guest, offset in block.guests:
            read = {(0, guest.size): guest.first} | reads.get(guest.tensor, {})
            needs += [(offset + start, offset + stop, guest.first, last) for (start, stop), last in read.items()]
        bounds = sorted({bound for need in needs for bound in need[:2]})
        if len(bounds) > 2:
            block.pieces = [
                Buffer(stop - start, block.last, block.first, offset=start)
                for start, stop in itertools.pairwise(bounds)
            ]
            for start, stop, first, last in needs:
                for piece in block.pieces[bisect.bisect_left(bounds, start) : bisect.bisect_left(bounds, stop)]:
                    piece.first, piece.last = min(piece.first, first), max(piece.last, last)


def _last_reads(subgraph: Subgraph) -> dict[Array | None, dict[tuple[int, int], int]]:
    """For each tensor, the last step that reads each range of its bytes."""
    reads: dict[Array | None, dict[tuple[int, int], int]] = defaultdict(dict)
    for step, operator in enumerate(subgraph.operators):
        if operator.code == "SLICE" and (start := start_of_run(operator)) is not None:
            reads[operator.inputs[0]][start - start % ALIGNMENT, aligned(start + byte_size(operator.outputs[0]))] = step
        else:
            for x in operator.operands:
                reads[x][0, arena_bytes(x)] = step
    for y in subgraph.outputs:
        reads[y][0, arena_bytes(y)] = len(subgraph.operators)
    return reads
