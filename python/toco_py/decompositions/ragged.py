"""The ways to say which values belong to which row: lengths, splits, and each value's row and column. All are int32."""

from __future__ import annotations

from toco_py.decompositions.segments import count_segments
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.reductions import Cumsum


def row_splits(b: Builder, lengths: Array) -> Array:
    return b.emit(Cumsum(0), b.pad(lengths, [(1, 0)]))


def row_lengths(b: Builder, splits: Array) -> Array:
    count = b.dim(splits, 0) - 1
    return b.narrow(splits, 0, 1, count) - b.narrow(splits, 0, 0, count)


def rows_and_columns(b: Builder, splits: Array) -> tuple[Array, Array]:
    """The row of each value, and its index in that row."""
    total = b.max(splits)
    rows = b.narrow(b.emit(Cumsum(0), count_segments(b, splits, total + 1)), 0, 0, total) - 1
    return rows, b.range(0, total) - b.gather(splits, rows)
