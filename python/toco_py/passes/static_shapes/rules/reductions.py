"""Ops that combine the elements along an axis. The padding is first given values that change nothing."""

from __future__ import annotations

import math
from collections.abc import Sequence

from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ir.op import Op
from toco_py.ops import activations, reductions
from toco_py.passes.static_shapes.builder import Padded
from toco_py.passes.static_shapes.extents import Extent
from toco_py.passes.static_shapes.padder import Padder, PaddingRules

rules = PaddingRules()


def _remaining(op: reductions.Reduce, x: Padded) -> tuple[Extent, ...]:
    sizes = enumerate(x.sizes)
    return tuple(1 if axis in op.axes else size for axis, size in sizes if op.keep_dims or axis not in op.axes)


def _with_first_repeated(p: Padder, x: Padded, axes: Sequence[int]) -> Array:
    """That leaves the extremes as they are, and needs no infinity, which integer kernels cannot hold."""
    for axis in axes:
        if axis in x.padded_axes:
            x = Padded(p.filled(x, p.narrow(x.array, axis, 0, 1), [axis]), x.sizes)
    return x.array


@rules(reductions.Max, reductions.Min)
def extreme(p: Padder, op: reductions.Reduce, x: Padded) -> Padded:
    has_elements = p.algebra.less(0, p.algebra.product(x.sizes[axis] for axis in op.axes))
    result = p.emit(op, _with_first_repeated(p, x, op.axes))
    result = p.select(p.cast(p.size(has_elements), dtypes.bool_), result, op.identity(result.dtype))
    return Padded(result, _remaining(op, x))


@rules(reductions.Mean)
def mean(p: Padder, op: reductions.Mean, x: Padded) -> Padded | None:
    count, dtype = p.algebra.product(x.sizes[axis] for axis in op.axes), x.array.dtype
    if isinstance(count, int):
        return None
    if dtypes.is_integer(dtype):
        count, wide = p.algebra.maximum(count, 1), dtype if dtype.itemsize >= 4 else dtypes.int32
    else:
        wide = dtype if dtype.itemsize >= 4 else dtypes.float32
    total = p.sum(p.cast(p.filled(x, 0, op.axes), wide), op.axes, op.keep_dims)
    return Padded(p.cast(total / p.cast(p.size(count), wide), dtype), _remaining(op, x))


@rules(reductions.Reduce)
def reduce(p: Padder, op: reductions.Reduce, x: Padded) -> Padded:
    return Padded(p.emit(op, p.filled(x, op.identity(x.array.dtype), op.axes)), _remaining(op, x))


@rules(reductions.ArgReduce)
def arg_reduce(p: Padder, op: reductions.ArgReduce, x: Padded) -> Padded:
    return Padded(p.emit(op, _with_first_repeated(p, x, [op.axis])), x.sizes[: op.axis] + x.sizes[op.axis + 1 :])


@rules(reductions.Cumsum)
def cumsum(p: Padder, op: reductions.Cumsum, x: Padded) -> Padded:
    """A device may sum with a matrix product, through which a NaN would also spread backwards."""
    is_harmless = not op.reverse and dtypes.is_integer(x.array.dtype)
    return Padded(p.emit(op, x.array if is_harmless else p.filled(x, 0, [op.axis])), x.sizes)


@rules(activations.Softmax, activations.LogSoftmax)
def softmax(p: Padder, op: activations.Softmax | activations.LogSoftmax, x: Padded) -> Padded:
    return Padded(p.emit(op, p.filled(x, -math.inf, [op.axis])), x.sizes)


@rules(reductions.TopK)
def top_k(p: Padder, op: Op, x: Padded, k: Padded) -> list[Padded]:
    """Ties go to the lower index, so the padding also follows valid elements that have the lowest value."""
    (count,) = p.extents(k)
    count = count if isinstance(count, int) else p.algebra.minimum(count, x.lengths[-1])
    last = x.array.rank - 1
    values, indices = p.top_k(p.filled(x, reductions.lowest(x.array.dtype), [last]), p.bound(count))
    return [p.padded(y, [*x.sizes[:last], count]) for y in (values, indices)]
