"""Keras 3 and JAX enlarge an image by repeating its rows, then its columns."""

from __future__ import annotations

import numpy as np

from toco_py.ir.dtypes import float32
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.image import ResizeBilinear, ResizeNearest
from toco_py.ops.indexing import Gather
from toco_py.ops.shapes import BroadcastTo, Reshape, Tile, before_reshaping
from toco_py.passes.rewriter import Rules

rewrites = Rules()


def _repeated(y: Array, axis: int) -> tuple[Array, int] | None:
    """The array of rank 5 whose `axis` of size 1 was repeated to make y's elements, and how often."""
    copies = before_reshaping(y).made_by((Tile, BroadcastTo))
    if copies is None or copies.inputs[0].rank != 5:
        return None
    (x, _), shape = copies.inputs, copies.outputs[0].shape
    count = shape[axis]
    is_repeated = count != 0 and x.shape == (*shape[:axis], 1, *shape[axis + 1 :])
    return (x, count) if is_repeated and isinstance(count, int) else None


@rewrites(Reshape)
def repeat_as_resize(b: Builder, op: Reshape, y: Array, shape: Array) -> Array | None:
    if y.dtype != float32 or not (columns := _repeated(y, 3)) or not (rows := _repeated(columns[0], 2)):
        return None
    (tall, across), (spread, down) = columns, rows
    batch, height, _, width, channels = spread.shape
    wanted = (batch, height * down, width * across, channels)
    if tall.shape != (batch, height * down, width, 1, channels) or op.infer(y, shape)[1] != wanted or 0 in wanted:
        return None
    x = before_reshaping(spread)
    x = x if x.shape == (batch, height, width, channels) else b.squeeze(spread, [2])
    return _enlarged(b, x, down, across)


def _enlarged(b: Builder, x: Array, down: int, across: int) -> Array:
    size = b.vector([b.dim(x, 1) * down, b.dim(x, 2) * across])
    return b.emit(ResizeNearest(align_corners=False, half_pixel=True), x, size)  # centres are far from any rounding


def _repeats(op: Gather, x: Array, indices: Array) -> int:
    """How often the gather repeats each element of its axis; 0 if it does something else."""
    size = x.shape[op.axis]
    if op.batch_dims or not indices.constant or indices.rank != 1 or not isinstance(size, int) or size == 0:
        return 0
    count = indices.static_size() // size
    return count if np.array_equal(indices.value, np.arange(size).repeat(count)) else 0


@rewrites(Gather)
def gathers_as_resize(b: Builder, op: Gather, y: Array, columns: Array) -> Array | None:
    rows = y.made_by(Gather) if op.axis == 2 and y.rank == 4 and y.dtype == float32 else None
    if rows is None or rows.op.axis != 1:
        return None
    down, across = _repeats(rows.op, *rows.inputs), _repeats(op, y, columns)
    return _enlarged(b, rows.inputs[0], down, across) if down and across else None


@rewrites(ResizeBilinear)
def resize_both_axes_at_once(b: Builder, op: ResizeBilinear, y: Array, size: Array) -> Array | None:
    first = y.exclusive_producer(ResizeBilinear)
    if first is None or first.op != op:
        return None
    x = first.inputs[0]
    changes_once = all(middle in ends for middle, *ends in zip(y.shape[1:3], x.shape[1:3], size.elements()))
    return b.emit(op, x, size) if changes_once else None
