"""Reductions of rows by segment, and the bins of a histogram."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, ClassVar, cast

import numpy as np

from toco_py.errors import Invalid
from toco_py.ir import dims, dtypes
from toco_py.ir.dtypes import DType, int32
from toco_py.ir.model import Array, Size, Type
from toco_py.ir.op import Op
from toco_py.ops import elementwise
from toco_py.ops.operands import require

if TYPE_CHECKING:
    from toco_py.ops.builder import Builder


def finite_range(dtype: DType) -> tuple[float, float]:
    if dtype.kind == "V":
        return -dtypes.BFLOAT16_MAX, dtypes.BFLOAT16_MAX
    if dtypes.is_integer(dtype):
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return float(np.finfo(dtype).min), float(np.finfo(dtype).max)


class SegmentReduce(Op):
    """Operands: rows, an int32 segment for each, and the number of segments. A negative segment drops its row.

    Every segment starts from `identity`, which for the extremes is finite.
    """

    combine: ClassVar[elementwise.Add | elementwise.Mul | elementwise.Maximum | elementwise.Minimum]

    def identity(self, dtype: DType) -> float:
        return cast(float, self.combine.evaluate.identity)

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


def _check_ids(ids: np.ndarray, count: int) -> None:
    if ids.max(initial=-1) >= count:
        raise Invalid(f"index {ids.max()} is not in [0, {count})")


def shifted_scatter_indices(b: Builder, ids: Array) -> Array:
    """The ids plus one, as indices for a scatter whose extra row 0 takes the dropped rows."""
    return b.expand_dims(b.maximum(ids, -1) + 1, 1)


class SegmentSum(SegmentReduce):
    combine = elementwise.Add()


class SegmentProd(SegmentReduce):
    combine = elementwise.Mul()


class SegmentMax(SegmentReduce):
    combine = elementwise.Maximum()

    def identity(self, dtype: DType) -> float:
        return finite_range(dtype)[0]


class SegmentMin(SegmentReduce):
    combine = elementwise.Minimum()

    def identity(self, dtype: DType) -> float:
        return finite_range(dtype)[1]


def as_rows(b: Builder, x: Array, leading: int) -> Array:
    """With the leading axes merged into one."""
    sizes = b.dims(x)
    return b.reshape(x, [math.prod(sizes[:leading]), *sizes[leading:]])


def reduce_segments(b: Builder, kind: type[SegmentReduce], x: Array, ids: Array, count: Size) -> Array:
    """`ids` may cover any number of the leading axes."""
    require(dims.compatible(ids.shape, x.shape[: ids.rank]), f"segment ids {ids} do not fit the data {x}")
    rows, flat = as_rows(b, x, ids.rank), as_rows(b, b.vector(ids), ids.rank)
    return b.emit(kind(), rows, flat, b.reshape(b.vector(b.array(count, int32)), []))


class HistogramBin(Op):
    """Which of `count` bins from `low` to `high` each value is in. Rounding in float64 decides at the edges."""

    def infer(self, values: Array, low: Array, high: Array, count: Array) -> Type:
        return dtypes.int32, values.shape

    def evaluate(self, values: np.ndarray, low: np.ndarray, high: np.ndarray, count: np.ndarray) -> np.ndarray:
        values, low, high = (x.astype(np.float64) for x in (values, low, high))
        return np.asarray(np.minimum((values.clip(low, high) - low) / (high / count - low / count), count - 1))
