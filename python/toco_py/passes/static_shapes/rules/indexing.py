"""Ops that select elements, or read and write at computed positions."""

from __future__ import annotations

import math
from collections.abc import Sequence

from toco_py.analysis.bounds import integer_bounds
from toco_py.decompositions.indexing import unique, unique_by_sorting
from toco_py.ir import dtypes
from toco_py.ir.dtypes import int32, int64
from toco_py.ir.model import Array
from toco_py.ir.op import Op
from toco_py.ops import detection, image, indexing, segments
from toco_py.passes.static_shapes.builder import Padded
from toco_py.passes.static_shapes.padder import Padder, PaddingRules

MAX_COMPARED_IN_PAIRS = 256

rules = PaddingRules()


def _safe(p: Padder, indices: Padded, length: int) -> Array:
    """The indices, where those in the padding are below `length`."""
    low, high = integer_bounds(indices.array)
    return indices.array if 0 <= low <= high < length else p.filled(indices, 0)


def _with_common_sizes(p: Padder, x: Padded, y: Padded, count: int) -> tuple[Padded, Padded]:
    """Both operands, with the same sizes on the leading axes, where they must be equal."""
    leading = list(map(p.algebra.common, x.sizes[:count], y.sizes[:count]))
    return p.padded(x.array, [*leading, *x.sizes[count:]]), p.padded(y.array, [*leading, *y.sizes[count:]])


@rules(indexing.Where)
def where(p: Padder, op: Op, x: Padded) -> Padded:
    mask = x.array if x.array.dtype == dtypes.bool_ else p.not_equal(x.array, 0)
    flags, count = p.count_true(Padded(mask, x.sizes))
    if count == 0:
        return p.zeros([0, mask.rank], int64)
    places, columns = p.emit(indexing.TruePositions(p.bound(count)), flags), []
    for axis, length in enumerate(x.lengths):
        column = places // math.prod(x.lengths[axis + 1 :]) if length > 1 else p.full_like(places, 0)
        columns.append(column % length if length > 1 and math.prod(x.lengths[:axis]) > 1 else column)
    return Padded(p.cast(p.stack(columns, 1), int64), (count, mask.rank))


@rules(indexing.Gather)
def gather(p: Padder, op: indexing.Gather, x: Padded, indices: Padded) -> Padded:
    x, indices = _with_common_sizes(p, x, indices, op.batch_dims)
    sizes = x.sizes[: op.axis] + indices.sizes[op.batch_dims :] + x.sizes[op.axis + 1 :]
    if x.lengths[op.axis] == 0:
        return p.zeros(sizes, x.array.dtype)
    safe = _safe(p, indices, x.lengths[op.axis])
    if safe.constant and safe.rank == 1 > op.batch_dims and safe.elements() == list(range(safe.static_size())):
        return p.padded(x.array, sizes)
    return Padded(p.emit(op, x.array, safe), sizes)


@rules(indexing.GatherNd)
def gather_nd(p: Padder, op: Op, x: Padded, indices: Padded) -> Padded:
    depth = indices.lengths[-1]
    sizes = indices.sizes[:-1] + x.sizes[depth:]
    if 0 in x.lengths:
        return p.zeros(sizes, x.array.dtype)
    return Padded(p.emit(op, x.array, _safe(p, indices, min(x.lengths[:depth], default=1))), sizes)


@rules(indexing.ScatterNd)
def scatter_nd(p: Padder, op: Op, indices: Padded, updates: Padded, shape: Padded) -> Padded:
    leading, depth, sizes = indices.array.rank - 1, indices.lengths[-1], p.extents(shape)
    indices, updates = _with_common_sizes(p, indices, updates, leading)
    sizes = [*sizes[:depth], *map(p.algebra.common, sizes[depth:], updates.sizes[leading:])]
    lengths = p.bounds(sizes)
    if 0 in lengths:
        return p.zeros(sizes, updates.array.dtype)
    rows = p.filled(p.padded(updates.array, [*updates.sizes[:leading], *sizes[depth:]]), 0, range(leading))
    return p.padded(p.scatter_nd(_safe(p, indices, min(lengths[:depth], default=1)), rows, lengths), sizes)


@rules(segments.SegmentReduce)
def reduce_segments(p: Padder, op: Op, x: Padded, ids: Padded, count: Padded) -> Padded:
    (x, ids), (size,) = _with_common_sizes(p, x, ids, 1), p.extents(count)
    reduced = p.emit(op, x.array, p.filled(ids, -1), p.constant(p.bound(size), int32))
    return p.padded(reduced, [size, *x.sizes[1:]])


@rules(indexing.CheckIndex)
def check_index(p: Padder, op: Op, indices: Padded, length: Padded) -> Padded:
    is_empty = 1 - p.algebra.less(0, p.algebra.product(indices.sizes))
    return Padded(p.emit(op, p.filled(indices, 0), p.maximum(length.array, p.size(is_empty))), indices.sizes)


@rules(indexing.Unique)
def distinct(p: Padder, op: indexing.Unique, x: Padded) -> Sequence[Padded]:
    """There are no more distinct integers than their bounds leave room for."""
    low, high = integer_bounds(x.array) if x.array.dtype.kind in "iub" else (0, x.lengths[0])
    is_sortable = x.array.dtype in (dtypes.float32, int32, int64) and x.lengths[0] > MAX_COMPARED_IN_PAIRS
    method = unique_by_sorting if is_sortable else unique
    values, places = p.expand(lambda b, elements: method(b, op, elements), x)
    return p.with_size(values, 0, p.algebra.minimum(values.sizes[0], high - low + 1)), places


@rules(detection.NonMaxSuppression)
def suppress(p: Padder, op: Op, boxes: Padded, scores: Padded, limit: Padded, *thresholds: Padded) -> list[Padded]:
    """Boxes are kept in order, so a smaller limit gives the first of those that its bound gives."""
    a, (boxes, scores) = p.algebra, _with_common_sizes(p, boxes, scores, 1)
    most = a.minimum(p.extents(limit)[0], scores.sizes[0])
    if not p.bound(most):
        return [p.zeros([0], int32), p.zeros([0], scores.array.dtype)]
    operands = p.with_length(boxes.array, 1, 4), p.filled(scores, -math.inf), *(x.array for x in thresholds)
    indices, found = p.apply(detection.StaticSuppression(p.bound(most)), operands)
    count = a.minimum(p.values.of(found)[0], most)
    return [p.padded(y, [count]) for y in (indices, p.gather(scores.array, indices))]


@rules(image.CropAndResize)
def crop(p: Padder, op: Op, images: Padded, boxes: Padded, owners: Padded, size: Padded) -> Padded | None:
    if not size.array.constant or {1, 2} & set(images.padded_axes) or 0 in images.lengths:
        return None
    boxes, owners = _with_common_sizes(p, boxes, owners, 1)
    crops = p.emit(op, images.array, p.with_length(boxes.array, 1, 4), _safe(p, owners, images.lengths[0]), size.array)
    return Padded(crops, (boxes.sizes[0], *crops.static_shape[1:3], images.sizes[3]))
