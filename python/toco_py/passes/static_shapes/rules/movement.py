"""Ops that make, move or cut elements."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from toco_py.errors import Unsupported
from toco_py.ir.dtypes import INT32_MAX, int32
from toco_py.ir.model import Array
from toco_py.ir.op import Op
from toco_py.ops import shapes, slicing, state
from toco_py.ops.indexing import TruePositions
from toco_py.passes.static_shapes.builder import Padded, replaced
from toco_py.passes.static_shapes.extents import Extent
from toco_py.passes.static_shapes.padder import Padder, PaddingRules

rules = PaddingRules()


@rules(shapes.Shape)
def shape(p: Padder, op: Op, x: Padded) -> Padded:
    return Padded.whole(p.values.record(p.vector([p.size(size) for size in x.sizes]), x.sizes))


@rules(shapes.Transpose)
def transpose(p: Padder, op: shapes.Transpose, x: Padded) -> Padded:
    return Padded(p.emit(op, x.array), tuple(x.sizes[axis] for axis in op.perm))


@rules(shapes.Squeeze)
def squeeze(p: Padder, op: shapes.Squeeze, x: Padded) -> Padded:
    x = p.padded(x.array, [1 if axis in op.axes else size for axis, size in enumerate(x.sizes)])
    return _reshaped(p, x, [size for axis, size in enumerate(x.sizes) if axis not in op.axes])


@rules(shapes.ExpandDims)
def expand_dims(p: Padder, op: shapes.ExpandDims, x: Padded) -> Padded:
    return _reshaped(p, x, [*x.sizes[: op.axis], 1, *x.sizes[op.axis :]])


@rules(shapes.Reshape)
def reshape(p: Padder, op: Op, x: Padded, wanted: Padded) -> Padded:
    a, given = p.algebra, p.extents(wanted)
    sizes = list(given)
    for axis, size in enumerate(given):
        others = given[:axis] + given[axis + 1 :]
        if a.span(size).low < 0 and -1 not in others:
            sizes[axis] = a.select(a.less(size, 0), _missing_size(p, x.sizes, others), size)
        if not isinstance(sizes[axis], int) and a.span(a.product(x.sizes)).low > 0:
            static = math.prod(other for other in others if isinstance(other, int) and other > 0)
            sizes[axis] = a.minimum(sizes[axis], x.array.static_size() // static)
    return _reshaped(p, x, sizes)


def _missing_size(p: Padder, sizes: Sequence[Extent], others: Sequence[Extent]) -> Extent:
    """What -1 stands for. Beside a size of 0, TensorFlow leaves the zeros out of both products."""
    a, above, below = p.algebra, list(sizes), []
    may_be_empty = a.span(a.product(others)).low <= 0
    for size in others:
        if size in above:
            above.remove(size)
        else:
            below.append(a.maximum(size, 1))
    has_zero = 1 - a.less(0, a.product(others)) if may_be_empty else 0
    return a.floor_div(a.product(a.maximum(size, has_zero) for size in above), a.product(below))


def _reshaped(p: Padder, x: Padded, sizes: Sequence[Extent]) -> Padded:
    """The axes that both shapes begin and end with stay as they are. Those between are flattened, and split anew."""
    sizes = [p.algebra.simplified(size) for size in sizes]
    if 0 in x.lengths or 0 in p.bounds(sizes):
        return p.zeros(sizes, x.array.dtype)
    old, new = [size for size in x.sizes if size != 1], [size for size in sizes if size != 1]
    outer = [1, 1]
    for end in (0, -1):
        while old and new and old[end] == new[end]:
            outer[end] *= p.bound(old.pop(end))
            new.pop(end)
    rows, length = p.reshape(x.array, [outer[0], -1, outer[-1]]), math.prod(p.bounds(new))
    if not all(isinstance(size, int) for size in old[1:]):
        lengths = p.bounds(old)
        valid = p.broadcast_to(p.validity(Padded(p.full(lengths, 0, int32), tuple(old))), lengths)
        rows = p.gather(rows, p.emit(TruePositions(math.prod(lengths)), p.reshape(valid, [-1])), 1)
    if not all(isinstance(size, int) for size in new[1:]):
        places = p.constant(0, int32)
        for axis, size in enumerate(new):
            places = places * p.size(size) + p.along(p.positions(p.bound(size)), axis, len(new))
        rows = p.take(rows, 1, p.reshape(places, [-1]))
    return Padded(p.reshape(p.with_length(rows, 1, length), p.bounds(sizes)), tuple(sizes))


@rules(shapes.BroadcastTo)
def broadcast_to(p: Padder, op: Op, x: Padded, wanted: Padded) -> Padded:
    sizes = p.extents(wanted)
    return p.padded(p.broadcast_to(p.stretched(x, sizes), p.bounds(sizes)), sizes)


@rules(state.Random)
def random(p: Padder, op: Op, wanted: Padded) -> Padded:
    sizes = p.extents(wanted)
    return p.padded(p.emit(op, p.vector(p.bounds(sizes))), sizes)


@rules(state.AssignVariable)
def assign(p: Padder, op: state.AssignVariable, x: Padded) -> list[Padded]:
    p.apply(op, [p.with_lengths(x.array, op.variable.initial.static_shape)])
    return []


@rules(shapes.Tile)
def tile(p: Padder, op: Op, x: Padded, multiples: Padded) -> Padded:
    a = p.algebra
    for axis, (size, times) in enumerate(zip(x.sizes, p.extents(multiples))):
        total = a.multiply(size, times)
        if isinstance(size, int):
            array = p.tile(x.array, [p.bound(times) if at == axis else 1 for at in range(x.array.rank)])
        elif times != 1:
            array = p.take(x.array, axis, p.positions(p.bound(total)) % p.size(a.maximum(size, 1)))
        else:
            continue
        x = p.padded(array, replaced(x.sizes, axis, total))
    return x


@rules(shapes.Range)
def range_(p: Padder, op: Op, start: Padded, limit: Padded, step: Padded) -> Padded:
    a, dtype = p.algebra, start.array.dtype
    (first,), (last,), (stride,) = map(p.extents, (start, limit, step))
    forwards = a.less(0, stride)
    distance, pace = a.select(forwards, last - first, first - last), a.maximum(a.maximum(stride, -stride), 1)
    size = a.maximum(a.floor_div(distance + pace - 1, pace), 0)
    return p.padded(p.constant(np.arange(p.bound(size)), dtype) * step.array + start.array, [size])


@rules(slicing.Concat)
def concat(p: Padder, op: slicing.Concat, *parts: Padded) -> Padded:
    axis, shared = op.axis, [p.algebra.common(*sizes) for sizes in zip(*(part.sizes for part in parts))]
    parts = tuple(p.padded(part.array, replaced(shared, axis, part.sizes[axis])) for part in parts)
    total = p.algebra.sum(part.sizes[axis] for part in parts)
    sizes, length = replaced(parts[0].sizes, axis, total), p.bound(total)
    if len(parts) == 2 and axis in parts[0].padded_axes and (value := parts[1].array.splat) is not None:
        return p.padded(_followed_by(p, parts[0], axis, length, p.constant(value, parts[1].array.dtype)), sizes)
    joined = p.emit(op, *(part.array for part in parts))
    if any(axis in part.padded_axes for part in parts[:-1]) and joined.splat is None:
        valid = p.concat([p.positions(part.lengths[axis]) < p.size(part.sizes[axis]) for part in parts], 0)
        joined = p.gather(joined, p.emit(TruePositions(length), valid), axis)
    return p.padded(joined, sizes)


def _followed_by(p: Padder, x: Padded, axis: int, length: int, value: Array) -> Array:
    """`length` elements along the axis: the valid ones, and then `value`."""
    if axis not in x.padded_axes:
        amounts = [(0, max(length - old, 0) * (at == axis)) for at, old in enumerate(x.lengths)]
        return p.with_length(p.pad(x.array, amounts, value), axis, length)
    return p.filled(Padded(p.with_length(x.array, axis, length), x.sizes), value, [axis])


@rules(slicing.Slice)
def slice_(p: Padder, op: Op, x: Padded, begin: Padded, wanted: Padded) -> Padded:
    a = p.algebra
    for axis, (whole, start, length) in enumerate(zip(x.sizes, p.extents(begin), p.extents(wanted))):
        start = a.maximum(start, 0)
        size = a.select(a.less(length, 0), whole - start, length)
        size = a.minimum(size, max(x.lengths[axis] - a.span(start).low, 0)) if not isinstance(size, int) else size
        x = p.padded(p.shifted(x.array, axis, start, p.bound(size)), replaced(x.sizes, axis, size))
    return x


@rules(slicing.StridedSlice)
def strided_slice(p: Padder, op: slicing.StridedSlice, x: Padded, begin: Padded, end: Padded) -> Padded:
    a = p.algebra
    for axis, (whole, first, last, stride) in enumerate(zip(x.sizes, p.extents(begin), p.extents(end), op.strides)):
        start, stop = (_python_position(p, position, whole, stride) for position in (first, last))
        distance = a.maximum(stop - start if stride > 0 else start - stop, 0)
        size = a.floor_div(distance + abs(stride) - 1, abs(stride))
        if isinstance(first, int) and first > 0 < stride:
            start = first  # it is only moved back to the end when the slice is empty
        if stride == 1:
            array = p.shifted(x.array, axis, start, p.bound(size))
        else:
            array = p.take(x.array, axis, p.positions(p.bound(size)) * stride + p.size(start))
        x = p.padded(array, replaced(x.sizes, axis, size))
    return x


def _python_position(p: Padder, position: Extent, whole: Extent, stride: int) -> Extent:
    a, least = p.algebra, -(stride < 0)
    if position in (INT32_MAX, -INT32_MAX):
        return whole + least if position == INT32_MAX else least
    from_start = a.minimum(a.maximum(position, 0), whole + least) if position != 0 or least else 0
    return a.select(a.less(position, 0), a.maximum(a.minimum(position, -1) + whole, least), from_start)


@rules(slicing.Reverse)
def reverse(p: Padder, op: slicing.Reverse, x: Padded) -> Padded:
    if op.axis not in x.padded_axes:
        return Padded(p.emit(op, x.array), x.sizes)
    return Padded(p.take(x.array, op.axis, p.size(x.sizes[op.axis] - 1) - p.positions(x.lengths[op.axis])), x.sizes)


@rules(slicing.Pad)
def pad(p: Padder, op: Op, x: Padded, paddings: Padded, value: Padded) -> Padded:
    amounts = p.extents(paddings)
    return padded_by(p, x, list(zip(amounts[::2], amounts[1::2])), value.array)


def padded_by(p: Padder, x: Padded, amounts: Sequence[tuple[Extent, Extent]], value: Array) -> Padded:
    for axis, (size, (before, after)) in enumerate(zip(x.sizes, amounts)):
        total = p.algebra.sum([before, size, after])
        length, rank = p.bound(total), x.array.rank
        if isinstance(before, int):
            array = x.array if after == 0 else _followed_by(p, x, axis, max(length - before, 0), value)
            array = p.pad(array, [(before * (at == axis), 0) for at in range(rank)], value)
        else:
            places = p.positions(length) - p.size(before)
            inside = p.along((places >= 0) & (places < p.size(size)), axis, rank)
            array = p.select(inside, p.take(x.array, axis, places), value)
        x = p.padded(array, replaced(x.sizes, axis, total))
    return x


@rules(slicing.MirrorPad)
def mirror_pad(p: Padder, op: slicing.MirrorPad, x: Padded, paddings: Padded) -> Padded:
    amounts, repeats_edge = p.extents(paddings), int(op.mode == "symmetric")
    for axis, (size, before, after) in enumerate(zip(x.sizes, amounts[::2], amounts[1::2])):
        if (before, after) != (0, 0):
            total = before + size + after
            total = p.algebra.minimum(total, 3 * x.lengths[axis])
            places = p.positions(p.bound(total)) - p.size(before)
            places = p.maximum(places, -repeats_edge - places)
            places = p.minimum(places, p.size(2 * size - 2 + repeats_edge) - places)
            x = p.padded(p.take(x.array, axis, places), replaced(x.sizes, axis, total))
    return x


@rules(slicing.UpdateSlice)
def update_slice(p: Padder, op: Op, x: Padded, update: Padded, begin: Padded) -> Padded:
    starts = p.extents(begin)
    if any(isinstance(size, int) and size > length for size, length in zip(update.sizes, x.lengths)):
        raise Unsupported("the update is larger than the data can be")
    if all(update.sizes[axis] == x.sizes[axis] for axis in update.padded_axes):
        return Padded(p.emit(op, x.array, update.array, begin.array), x.sizes)
    moved, inside = update.array, p.constant(True)
    for axis, (start, size, length) in enumerate(zip(starts, update.sizes, x.lengths)):
        if size != x.sizes[axis]:
            places = p.positions(length) - p.size(start)
            moved = p.take(moved, axis, places)
            inside &= p.along((places >= 0) & (places < p.size(size)), axis, moved.rank)
    return Padded(p.select(inside, moved, x.array), x.sizes)
