"""Weights that the graph unpacks and scales on each call, as after Keras's `quantize("int4")`."""

from __future__ import annotations

import numpy as np

from toco_py.ir import dims, dtypes
from toco_py.ir.dims import Dim
from toco_py.ir.model import Array
from toco_py.ir.op import Op
from toco_py.ops.builder import Builder
from toco_py.ops.builder_core import deferred
from toco_py.ops.elementwise import Cast, Elementwise, Mul, Sub
from toco_py.ops.indexing import Gather
from toco_py.ops.shapes import Reshaping
from toco_py.ops.slicing import Concat
from toco_py.passes.rewriter import Rules

MAX_DEPTH = 16

rewrites = Rules()


def _as_lookup(b: Builder, rows: Array, depth: int = MAX_DEPTH) -> tuple[Array, Array] | None:
    """A table and the indices that pick these rows from it."""
    step = rows.producer
    if step is None or not depth or rows.dtype != dtypes.int8:
        return None
    op = step.op
    if op == Gather(0):
        return (step.inputs[0], step.inputs[1]) if step.inputs[0].constant else None
    operands = step.inputs[:1] if isinstance(op, Reshaping) else [x for x in step.inputs if x.rank]
    found = [lookup for x in operands if (lookup := _as_lookup(b, x, depth - 1))]
    if len(found) < len(operands) or len({indices for _, indices in found}) != 1:
        return None
    tables, indices = [table for table, _ in found], found[0][1]
    row_shape = dims.static(rows.shape[indices.rank :])
    if row_shape is None or rows.shape[: indices.rank] != indices.shape:
        return None
    if isinstance(op, Reshaping):
        return b.reshape(tables[0], [-1, *row_shape]), indices
    if isinstance(op, Concat) and op.axis >= indices.rank:
        return b.concat(tables, op.axis - indices.rank + 1), indices
    if isinstance(op, Elementwise) and len(tables) == 1 and all(x.rank or x.constant for x in step.inputs):
        return b.emit(op, *(tables[0] if x.rank else x for x in step.inputs)), indices
    return None


@rewrites(Cast)
def unpack_the_table_instead(b: Builder, op: Cast, rows: Array) -> Array | None:
    found = _as_lookup(b, rows) if op.dtype == dtypes.float32 and not rows.made_by(Gather) else None
    return b.emit(op, b.gather(*found)) if found and found[0].constant else None


@rewrites(Gather)
def repeat_scales_beforehand(b: Builder, op: Gather, each: Array, indices: Array) -> Array | None:
    """The builder does not fold what grows so much, but these fold into the weights and never reach the file."""
    is_repeat = each.constant and each.rank == 2 and _block_size(each.static_shape[op.axis], indices)
    return deferred(op, [each, indices]) if is_repeat else None


def _block_size(count: Dim, indices: Array) -> int | None:
    """Of indices that name each of so many blocks in turn. The last block may be shorter."""
    if not indices.constant or indices.rank != 1 or not indices.static_size():
        return None
    size = int(np.count_nonzero(indices.value == 0))
    fits = size > 1 and np.array_equal(indices.value, np.arange(indices.static_size()) // size)
    return size if fits and indices.value[-1] + 1 == count else None


@rewrites(Mul, commutative=True)
@rewrites(Sub)
def broadcast_over_blocks(b: Builder, op: Op, rows: Array, repeated: Array) -> Array | None:
    """A Gather that repeats each block's scale or zero point copies one number at a time."""
    cast = repeated.made_by(Cast)
    repeat = (cast.inputs[0] if cast else repeated).made_by(Gather)
    if not repeat or repeat.op != Gather(rows.rank - 1) or rows.shape != repeated.shape:
        return None
    each, indices = repeat.inputs
    size = _block_size(each.shape[-1], indices)
    if size is None or indices.static_size() % size:
        return None
    blocks = b.reshape(rows, [*b.dims(rows)[:-1], indices.static_size() // size, size])
    return b.reshape(b.emit(op, blocks, b.expand_dims(b.cast(each, rows.dtype), -1)), b.dims(rows))
