"""Reductions of rows by segment, and the scatters that are built from them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from toco_py.errors import Invalid
from toco_py.ir import dims, dtypes
from toco_py.ir.dtypes import DType, int32
from toco_py.ir.model import Array, Type
from toco_py.ir.op import Op
from toco_py.ops import elementwise
from toco_py.ops.doubling import doubling
from toco_py.ops.indexing import index_depth, inside_shape
from toco_py.ops.operands import require
from toco_py.ops.slicing import UpdateSlice

if TYPE_CHECKING:
    from toco_py.ops.builder import Builder

MAX_SEPARATE_UPDATES = 2  # so few, as in a cache of keys and values, are written one by one


def finite_range(dtype: DType) -> Any:
    if dtype.kind == "V":
        import ml_dtypes

        return ml_dtypes.finfo(dtype)
    return np.iinfo(dtype) if dtypes.is_integer(dtype) else np.finfo(dtype)


def along_rows(b: Builder, vector: Array, rows: Array) -> Array:
    """One value for each row, in a shape that broadcasts."""
    return b.reshape(vector, [-1] + [1] * (rows.rank - 1))


class SegmentReduce(Op):
    """Operands: rows, an int32 segment for each, and the number of segments. A negative segment drops its row.

    Every segment starts from `identity`, which for the extremes is finite.
    """

    combine: ClassVar[Any]

    def identity(self, dtype: DType) -> Any:
        return self.combine.evaluate.identity

    def infer(self, x: Array, ids: Array, count: Array) -> Type:
        require(x.rank and dims.compatible(ids.shape, x.shape[:1]), f"segment ids {ids} do not fit the data {x}")
        (size,) = count.elements()
        require(type(size) is not int or size >= 0, "the number of segments is negative")
        if ids.constant and type(size) is int:
            _check_ids(ids.value, size)
        return x.dtype, (dims.fresh() if size is None else size, *x.shape[1:])

    def evaluate(self, x: np.ndarray, ids: np.ndarray, count: np.ndarray) -> np.ndarray:
        _check_ids(ids, int(count))
        result = np.full((int(count), *x.shape[1:]), self.identity(x.dtype), x.dtype)
        self.combine.evaluate.at(result, ids[ids >= 0], x[ids >= 0])
        return result

    def expand(self, b: Builder, x: Array, ids: Array, count: Array) -> Array:
        """Sort the rows behind one identity for each segment, scan within the segments, and take their last rows."""
        x = b.concat([b.full([count, *b.dims(x)[1:]], self.identity(x.dtype), x.dtype), x], 0)
        ids = b.concat([b.range(0, count), ids], 0)
        size = b.dim(ids, 0)
        ids, order = b.top_k(ids, size)

        def step(span: Any, rows: Array) -> list[Array]:
            earlier = b.maximum(b.range(0, size) - span, 0)
            same = b.equal(b.gather(ids, earlier), ids) & (b.range(0, size) >= span)
            return [b.select(along_rows(b, same, rows), b.emit(self.combine, b.gather(rows, earlier), rows), rows)]

        (scanned,) = doubling(b, size, step, b.gather(x, order))
        is_last = b.not_equal(ids, b.narrow(b.pad(ids, [(0, 1)], -1), 0, 1, -1))
        places = reduce_segments(b, SegmentSum, b.select(is_last, b.range(0, size), 0), ids, count)
        return b.gather(scanned, places)


def _check_ids(ids: np.ndarray, count: int) -> None:
    if ids.max(initial=-1) >= count:
        raise Invalid(f"index {ids.max()} is not in [0, {count})")


def places_after_spare_row(b: Builder, ids: Array) -> Array:
    """Indices for a scatter in which the dropped rows go to row 0."""
    return b.expand_dims(b.maximum(ids, -1) + 1, 1)


class SegmentSum(SegmentReduce):
    combine = elementwise.Add()

    def expand(self, b: Builder, x: Array, ids: Array, count: Array) -> Array:
        return b.narrow(b.scatter_nd(places_after_spare_row(b, ids), x, [count + 1, *b.dims(x)[1:]]), 0, 1, count)


class SegmentProd(SegmentReduce):
    combine = elementwise.Mul()


class SegmentMax(SegmentReduce):
    combine = elementwise.Maximum()

    def identity(self, dtype: DType) -> Any:
        return finite_range(dtype).min


class SegmentMin(SegmentReduce):
    combine = elementwise.Minimum()

    def identity(self, dtype: DType) -> Any:
        return finite_range(dtype).max


def as_rows(b: Builder, x: Array, leading: int) -> Array:
    """With the leading axes merged into one."""
    sizes = b.dims(x)
    return b.reshape(x, [math.prod(sizes[:leading]), *sizes[leading:]])


def reduce_segments(b: Builder, kind: type[SegmentReduce], x: Array, ids: Array, count: Any) -> Array:
    """`ids` may cover any number of the leading axes."""
    require(dims.compatible(ids.shape, x.shape[: ids.rank]), f"segment ids {ids} do not fit the data {x}")
    rows, flat = as_rows(b, x, ids.rank), as_rows(b, b.vector(ids), ids.rank)
    return b.emit(kind(), rows, flat, b.reshape(b.vector(b.array(count, int32)), []))


def count_segments(b: Builder, ids: Array, count: Any) -> Array:
    return reduce_segments(b, SegmentSum, b.full(b.shape(ids), 1, int32), ids, count)


def reduce_unbounded(b: Builder, kind: type[SegmentReduce], x: Array, ids: Array, count: Any) -> Array:
    """As `reduce_segments`, but the extremes of floats start from an infinity."""
    result = reduce_segments(b, kind, x, ids, count)
    if kind not in (SegmentMax, SegmentMin) or not dtypes.is_float(x.dtype):
        return result
    start = -math.inf if kind is SegmentMax else math.inf
    others = reduce_segments(b, SegmentSum, b.cast(b.not_equal(x, start), int32), ids, count)
    return b.select(others > 0, result, start)


def extent(b: Builder, ids: Array) -> Array:
    """One more than the largest index, or 0."""
    return b.max(b.pad(b.reshape(b.vector(ids), [-1]), [(0, 1)], -1)) + 1


def flat_indices(b: Builder, indices: Array, sizes: Sequence[Any]) -> Array:
    """The int32 row-major position of each row of coordinates."""
    indices = b.vector(indices)
    if indices.constant and dims.is_static(sizes):
        inside = (indices.value >= 0) & (indices.value < np.array(sizes, int))
        require(inside.all(), f"an index is outside {dims.show(sizes)}")
    return b.sum(indices * b.vector([math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]), [-1])


def last_writers(b: Builder, ids: Array, count: Any) -> Array:
    """For `count` rows followed by an update for each id: the index of what each row ends up holding."""
    winners = reduce_segments(b, SegmentMax, b.range(0, b.dim(ids, 0)) + count, ids, count)
    return b.maximum(winners, b.range(0, count))


def replace_rows(b: Builder, x: Array, ids: Array, updates: Array) -> Array:
    """x[ids] = updates, for any type. Of repeated ids the last wins."""
    sources = last_writers(b, as_rows(b, ids, ids.rank), b.dim(x, 0))
    return b.gather(b.concat([x, as_rows(b, updates, ids.rank)], 0), sources)


def scatter_into(
    b: Builder, x: Array, indices: Array, updates: Array, kind: type[SegmentReduce] | None, skip_outside: bool = False
) -> Array:
    """x, with the updates combined into it at rows of coordinates; with no `kind` they replace it."""
    if skip_outside:
        indices, is_inside = inside_shape(b, indices, b.shape(x))
    depth = index_depth(indices, x.rank)
    updates = b.refine(updates, dims.unify(updates.shape, indices.shape[:-1] + x.shape[depth:]))
    rows, ids = as_rows(b, x, depth), flat_indices(b, indices, b.dims(x)[:depth])
    if skip_outside:
        ids = b.select(is_inside, ids, -1)
    elif type(ids.size) is int and ids.size <= MAX_SEPARATE_UPDATES:
        for at, start in enumerate(b.unstack(b.reshape(ids, [-1]))):
            update = b.narrow(as_rows(b, updates, ids.rank), 0, at, 1)
            if kind is not None:
                update = b.emit(kind.combine, b.narrow(rows, 0, start, 1), update)
            rows = b.emit(UpdateSlice(), rows, update, b.vector([start] + [0] * (rows.rank - 1)))
        return b.reshape(rows, b.shape(x))
    if kind is None:
        rows = replace_rows(b, rows, ids, updates)
    else:
        rows = b.emit(kind.combine, rows, reduce_unbounded(b, kind, updates, ids, b.dim(rows, 0)))
    return b.reshape(rows, b.shape(x))
