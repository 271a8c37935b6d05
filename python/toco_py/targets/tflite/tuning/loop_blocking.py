"""Keeps a loop that writes one row a trip from copying all rows on every trip, as LiteRT's WHILE does.

The loop becomes two. The inner one writes to a block of about the square root of the rows, and the outer one puts
each block in its place.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from toco_py.ir import dtypes
from toco_py.ir.dims import Dim
from toco_py.ir.model import Array, Graph, Model, Operator
from toco_py.ops.builder import Builder
from toco_py.ops.control import While, while_loop
from toco_py.ops.elementwise import Add, Sub
from toco_py.ops.shapes import Reshaping
from toco_py.ops.slicing import Concat, UpdateSlice
from toco_py.passes.rewriter import Rules, rewrite

# Each block costs a start of the inner loop, so a block has at least this many rows, or else bytes.
BLOCK_ROWS, BLOCK_BYTES = 32, 1 << 15

blocking = Rules()


def write_in_blocks(model: Model) -> Model:
    loops = (loop.op for signature in model for loop in signature.graph.find(While))
    return rewrite(model, blocking) if any(map(_row_writes, loops)) else model


def _min_block_rows(rows: Array) -> int:
    row_bytes = rows.dtype.itemsize * math.prod(size for size in rows.shape[1:] if type(size) is int)
    return max(2, min(BLOCK_ROWS, BLOCK_BYTES // (row_bytes or 1)))


def _stride(body: Graph, counter: Array) -> float | None:
    """What each trip adds to a loop variable."""
    following = dict(zip(body.inputs, body.outputs)).get(counter)
    step = following.made_by((Add, Sub)) if following else None
    if step is None or step.inputs[0] is not counter or step.inputs[1].splat is None:
        return None
    return step.inputs[1].splat * (1 if isinstance(step.op, Add) else -1)


def _row_index(begin: Array) -> Array | None:
    if joined := begin.made_by(Concat):
        if any(rest.splat != 0 for rest in joined.inputs[1:]):
            return None
        begin = joined.inputs[0]
    scalar = begin.made_by(Reshaping)
    return scalar.inputs[0] if scalar and scalar.inputs[0].rank == 0 else None


def _row_writes(op: While) -> tuple[int, dict[int, Operator]] | None:
    """A counter's place among the variables, and the variables of which a trip only writes the counter's row."""
    body = op.body
    read = [x for graph in op.subgraphs for o in graph.operators for x in o.inputs] + body.outputs
    writes: dict[tuple[int, Dim], dict[int, Operator]] = {}
    for at, (rows, following) in enumerate(zip(body.inputs, body.outputs)):
        write = following.made_by(UpdateSlice)
        if write is None or write.inputs[0] is not rows or write.inputs[1].shape[0] != 1:
            continue
        count, counter = rows.shape[0], _row_index(write.inputs[2])
        if (
            (type(count) is int and count <= 2 * _min_block_rows(rows))
            or counter is None
            or _stride(body, counter) not in (1, -1)
        ):
            continue
        if read.count(rows) == read.count(following) == 1 and op.condition.inputs[at] not in read:
            writes.setdefault((body.inputs.index(counter), count), {})[at] = write
    if not writes or any(o.op.has_effects for o in op.condition.operators):
        return None
    chosen = max(writes, key=lambda key: len(writes[key]))
    return chosen[0], writes[chosen]


def _about_square_root(count: Array) -> Array:
    """Two steps of Newton's method, since an integer-only model has no float."""
    root = count // 256 + 16
    for _ in range(2):
        root = (root + count // root) // 2
    return root


@blocking(While)
def split_into_blocks(b: Builder, op: While, *operands: Array) -> Sequence[Array] | None:
    found = _row_writes(op)
    if found is None:
        return None
    (counter, writes), count = found, len(op.body.outputs)
    initial, captures = operands[:count], operands[count:]
    outputs = [writes[at].inputs[1] if at in writes else y for at, y in enumerate(op.body.outputs)]
    step = Graph(op.body.inputs, outputs, [o for o in op.body.operators if o not in writes.values()])
    min_rows = min(_min_block_rows(initial[at]) for at in writes)
    total = b.array(b.dim(initial[next(iter(writes))], 0), dtypes.int32)
    trips = b.maximum(_about_square_root(total), min_rows)
    size = b.minimum(trips, total)
    ascends = _stride(op.body, op.body.inputs[counter]) == 1

    def test(*variables: Array) -> Array:
        return b.inline(op.condition, [*variables, *captures])[0]

    def updated(at: int, rows: Array, block: Array, start: Array) -> Array:
        b.source = writes[at].source
        return b.emit(UpdateSlice(), rows, block, b.vector([start] + [0] * (rows.rank - 1)))

    def write_block(*variables: Array) -> list[Array]:
        first = variables[counter]
        start = b.maximum(b.minimum(first if ascends else first - size + 1, total - size), 0)
        limit = first + trips if ascends else first - trips

        def write_row(*inner: Array) -> list[Array]:
            results = b.inline(step, [*inner, *captures])
            return [
                updated(at, inner[at], y, inner[counter] - start) if at in writes else y for at, y in enumerate(results)
            ]

        blocks = [b.narrow(x, 0, start, size) if at in writes else x for at, x in enumerate(variables)]
        shapes = [
            x.shape if at in writes else shape
            for at, (x, shape) in enumerate(zip(blocks, op.shapes_for(operands, variables)))
        ]
        final = while_loop(
            b, lambda *inner: test(*inner) & b.not_equal(inner[counter], limit), write_row, blocks, shapes
        )
        return [updated(at, variables[at], y, start) if at in writes else y for at, y in enumerate(final)]

    return while_loop(b, test, write_block, initial, op.shapes_for(operands, initial))
