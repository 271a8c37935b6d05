"""Ops that combine or rank the elements along axes. Axes are never negative."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, cast

import numpy as np

from toco_py.errors import Invalid
from toco_py.ir import dims, dtypes
from toco_py.ir.dtypes import DType
from toco_py.ir.model import Array, Type
from toco_py.ir.op import Bounds, BoundsOf, Elements, Op
from toco_py.ops.operands import require

if TYPE_CHECKING:
    from toco_py.ops.builder import Builder


def lowest(dtype: DType) -> float:
    return np.iinfo(dtype).min if dtypes.is_integer(dtype) else -math.inf


def highest(dtype: DType) -> float:
    return np.iinfo(dtype).max if dtypes.is_integer(dtype) else math.inf


def _max_length(x: Array, axes: Sequence[int]) -> float:
    count = dims.product(x.shape[axis] for axis in axes)
    return count if isinstance(count, int) else math.inf


class Reduce(Op):
    axes: tuple[int, ...]  # sorted
    keep_dims: bool
    combine: ClassVar[np.ufunc]

    def identity(self, dtype: DType) -> float:
        """The result for no elements."""
        return cast(float, self.combine.identity)

    def infer(self, x: Array) -> Type:
        if self.keep_dims:
            return x.dtype, tuple(1 if axis in self.axes else size for axis, size in enumerate(x.shape))
        return x.dtype, tuple(size for axis, size in enumerate(x.shape) if axis not in self.axes)

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        if dtypes.is_float(x.dtype) and x.itemsize < 4:
            x = x.astype(np.float32)
        initial = self.identity(x.dtype)
        return np.asarray(self.combine.reduce(x, self.axes, x.dtype, keepdims=self.keep_dims, initial=initial))

    def simplify(self, b: Builder, x: Array) -> Array | None:
        if all(x.shape[axis] == 1 for axis in self.axes):
            return x if self.keep_dims else b.squeeze(x, self.axes)
        if any(x.shape[axis] == 0 for axis in self.axes) and (shape := dims.static(self.infer(x)[1])) is not None:
            return b.full(shape, self.identity(x.dtype), x.dtype)
        return None

    def permuted(self, perm: tuple[int, ...]) -> Op | None:
        return self.replace(axes=tuple(sorted(map(perm.index, self.axes)))) if self.keep_dims else None


class _Arithmetic(Reduce):
    def propagate(self, x: Array) -> Elements | None:
        if x.known is None or None in x.elements():
            return None
        return np.asarray(self.combine.reduce(x.known, self.axes, keepdims=self.keep_dims), object)


class Sum(_Arithmetic):
    combine = np.add

    def output_bounds(self, inputs: Sequence[Array], bounds_of: BoundsOf) -> Sequence[Bounds]:
        (low, high), count = bounds_of(inputs[0]), _max_length(inputs[0], self.axes)
        return [(low * count if low < 0 else 0, high * count if high > 0 else 0)]


class Prod(_Arithmetic):
    combine = np.multiply


class Mean(Reduce):
    """Integers round towards zero."""

    def identity(self, dtype: DType) -> float:
        return 0 if dtypes.is_integer(dtype) else math.nan

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        count = math.prod(x.shape[axis] for axis in self.axes)
        if dtypes.is_integer(x.dtype):
            total = x.sum(self.axes, keepdims=self.keep_dims)
            return np.asarray(np.sign(total) * (np.abs(total) // max(count, 1)))
        total = x.sum(self.axes, np.result_type(x.dtype, np.float64), keepdims=self.keep_dims)
        return np.asarray(total / np.float64(count))

    def output_bounds(self, inputs: Sequence[Array], bounds_of: BoundsOf) -> Sequence[Bounds]:
        return [bounds_of(inputs[0])] if dtypes.is_float(inputs[0].dtype) else []  # a sum of integers may wrap


class Max(Reduce):
    combine = np.maximum

    def identity(self, dtype: DType) -> float:
        return lowest(dtype)

    def output_bounds(self, inputs: Sequence[Array], bounds_of: BoundsOf) -> Sequence[Bounds]:
        """The maximum of nothing is the lowest value."""
        low, high = bounds_of(inputs[0])
        return [(low if 0 < _max_length(inputs[0], self.axes) < math.inf else -math.inf, high)]


class Min(Reduce):
    combine = np.minimum

    def identity(self, dtype: DType) -> float:
        return highest(dtype)

    def output_bounds(self, inputs: Sequence[Array], bounds_of: BoundsOf) -> Sequence[Bounds]:
        """The minimum of nothing is the highest value."""
        low, high = bounds_of(inputs[0])
        return [(low, high if 0 < _max_length(inputs[0], self.axes) < math.inf else math.inf)]


class AnyOf(Reduce):
    combine = np.logical_or


class AllOf(Reduce):
    combine = np.logical_and


class ArgReduce(Op):
    """The first index of the extreme. The axis is removed."""

    axis: int
    dtype: DType
    extreme: ClassVar[type[Reduce]]

    def infer(self, x: Array) -> Type:
        require(x.shape[self.axis] != 0, f"axis {self.axis} is empty")
        return self.dtype, x.shape[: self.axis] + x.shape[self.axis + 1 :]

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(x.argmax(self.axis) if self.extreme is Max else x.argmin(self.axis))

    def output_bounds(self, inputs: Sequence[Array], bounds_of: BoundsOf) -> Sequence[Bounds]:
        return [(0, _max_length(inputs[0], [self.axis]) - 1)]


class ArgMax(ArgReduce):
    extreme = Max


class ArgMin(ArgReduce):
    extreme = Min


class Cumsum(Op):
    axis: int
    exclusive: bool = False
    reverse: bool = False

    def infer(self, x: Array) -> Type:
        return x.type

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        x = np.moveaxis(x, self.axis, 0)[:: -1 if self.reverse else 1]
        sums = np.cumsum(x, 0, x.dtype)
        if self.exclusive:
            sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
        return np.moveaxis(sums[:: -1 if self.reverse else 1], 0, self.axis)


class TopK(Op):
    """The k largest along the last axis, in order, and their int32 indices. Ties go to the lower index."""

    def infer(self, x: Array, k: Array) -> list[Type]:
        require(x.rank and k.rank == 0, "needs data of rank 1 or more, and a scalar k")
        (count,) = k.elements()
        if type(count) is int and (count < 0 or dims.is_nonnegative(count - x.shape[-1] - 1)):
            raise Invalid(f"k is {count}, but the last axis has {x.shape[-1]} elements")
        shape = x.shape[:-1] + (dims.fresh() if count is None else count,)
        return [(x.dtype, shape), (dtypes.int32, shape)]

    def evaluate(self, x: np.ndarray, k: np.ndarray) -> list[np.ndarray]:
        require(0 <= k <= x.shape[-1], f"k is {k}, but the last axis has {x.shape[-1]} elements")
        order = np.argsort(~x if x.dtype.kind in "iub" else -x, axis=-1, kind="stable")[..., : int(k)]
        return [np.take_along_axis(x, order, -1), order]

    def simplify(self, b: Builder, x: Array, k: Array) -> list[Array] | None:
        if k.splat != 0:
            return None
        shape = [*b.dims(x)[:-1], 0]
        return [b.full(shape, 0, x.dtype), b.full(shape, 0, dtypes.int32)]

    def output_bounds(self, inputs: Sequence[Array], bounds_of: BoundsOf) -> Sequence[Bounds]:
        return [bounds_of(inputs[0]), (0, _max_length(inputs[0], [-1]) - 1)]
