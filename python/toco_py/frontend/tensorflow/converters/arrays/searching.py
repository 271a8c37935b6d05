"""Searching, ranking, distinct elements and scans."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from toco_py.decompositions.scans import associative_scan, search_sorted
from toco_py.decompositions.segments import count_segments, required_length
from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.graph.node import Node, constant_int, constant_ints
from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ops import indexing, math_functions, segments
from toco_py.ops.builder import Builder
from toco_py.ops.operands import normalize_axis, require
from toco_py.ops.reductions import Cumsum


@converts("LowerBound", "UpperBound")
def ConvertBoundOperator(b: Builder, node: Node, ordered: Array, values: Array) -> Array:
    require(ordered.rank == values.rank == 2, f"both operands must be matrices, not {ordered} and {values}")
    return b.cast(search_sorted(b, ordered, values, node.op == "UpperBound"), node.dtype("out_type"))


@converts("Bucketize")
def ConvertBucketizeOperator(b: Builder, node: Node, x: Array) -> Array:
    boundaries = np.array([node.attr("boundaries")], np.float32)
    require((np.diff(boundaries) >= 0).all(), "the boundaries must be sorted")
    values = b.reshape(x if x.dtype == dtypes.float64 else b.cast(x, dtypes.float32), [1, -1])
    return b.reshape(search_sorted(b, b.constant(boundaries, values.dtype), values, True), b.shape(x))


@converts("InTopK", "InTopKV2")
def ConvertInTopKOperator(b: Builder, node: Node, scores: Array, targets: Array, k: Array | None = None) -> Array:
    require(scores.rank == 2 and targets.rank == 1, f"needs a matrix and a vector, not {scores} and {targets}")
    targets, classes = b.vector(targets), b.dim(scores, 1)
    inside = b.minimum(b.maximum(targets, 0), classes - 1)
    better = b.sum(b.cast(scores > b.gather(scores, b.expand_dims(inside, 1), 1, 1), dtypes.int32), [1])
    is_decided = b.equal(inside, targets) & b.all(b.abs(scores) < math.inf, [1])
    return is_decided & (better < (node.attr("k") if k is None else b.vector(k)))


@converts("NthElement")
def ConvertNthElementOperator(b: Builder, node: Node, x: Array, n: Array) -> Array:
    count = n + 1 if node.attr("reverse") else b.dim(x, -1) - n
    return b.squeeze(b.narrow(b.top_k(x, count)[0], -1, count - 1, 1), [-1])


@converts("ListDiff")
def ConvertListDiffOperator(b: Builder, node: Node, x: Array, y: Array) -> Sequence[Array]:
    require(x.rank == y.rank == 1, f"both operands must be vectors, not {x} and {y}")
    places, count = b.apply(indexing.Unique(), [b.concat([y, x], 0)])[1], b.dim(y, 0)
    is_new = b.narrow(places, 0, count, b.dim(x, 0)) >= required_length(b, b.narrow(places, 0, 0, count))
    kept = b.reshape(b.where(is_new), [-1])
    return b.gather(x, kept), b.cast(kept, node.dtype("out_idx"))


def _numbered(b: Builder, x: Array) -> Array:
    """Equal elements get equal numbers, which count up in order of first appearance."""
    return b.reshape(b.apply(indexing.Unique(), [b.reshape(x, [-1])])[1], b.shape(x))


def _unique_slices(b: Builder, x: Array, axis: int) -> Sequence[Array]:
    count, *others = b.dims(b.move_axis(x, axis, 0))
    numbers = _numbered(b, b.reshape(b.move_axis(x, axis, 0), [count, math.prod(others)]))
    base = b.cast(count * math.prod(others), dtypes.int64)
    prefixes = associative_scan(
        b, numbers, 1, lambda p, q: _numbered(b, b.cast(p, base.dtype) * base + b.cast(q, base.dtype))
    )
    whole = b.narrow(b.pad(prefixes, [(0, 0), (1, 0)]), 1, math.prod(others), 1)  # empty slices are all equal
    places = _numbered(b, b.squeeze(whole, [1]))
    firsts = segments.reduce_segments(b, segments.SegmentMin, b.range(0, count), places, required_length(b, places))
    return b.gather(x, firsts, axis), places


@converts("UniqueV2", "UniqueWithCounts", "UniqueWithCountsV2")
def ConvertUniqueSlicesOperator(b: Builder, node: Node, x: Array, axes: Array | None = None) -> Sequence[Array]:
    chosen = [] if axes is None else constant_ints(axes, "the axis")
    require(len(chosen) == 1 or (not chosen and x.rank == 1), "needs one axis, or a vector")
    axis = normalize_axis(chosen[0], x.rank) if chosen else 0
    values, places = b.apply(indexing.Unique(), [x]) if x.rank == 1 else _unique_slices(b, x, axis)
    counts = [] if node.op == "UniqueV2" else [count_segments(b, places, b.dim(values, axis))]
    return [values, *(b.cast(y, node.dtype("out_idx")) for y in (places, *counts))]


def _log_add(b: Builder, x: Array, y: Array) -> Array:
    high = b.maximum(x, y)
    return b.select(b.abs(high) < math.inf, high + b.emit(math_functions.Softplus(), b.minimum(x, y) - high), high)


def _running_product(b: Builder, x: Array, axis: int) -> Array:
    """A scan multiplies inner stretches, which could overflow where no prefix does. Powers of two keep them near 1."""
    if not dtypes.is_float(x.dtype):
        return associative_scan(b, x, axis, b.mul)
    wide = b.cast(x, dtypes.float32) if x.dtype.itemsize < 4 else x
    limit = np.finfo(wide.dtype if wide.constant else np.float32).maxexp - 2  # runtimes compute in float32

    def scaled(y: Array, exponent: Array) -> Array:
        half = b.clamp(b.floor(exponent * 0.5), -limit, limit)
        return y * b.pow(2, half) * b.pow(2, b.clamp(exponent - half, -limit, limit))

    size = b.abs(wide)
    logarithms = b.log(b.select((size > 0) & (size < math.inf), size, 1)) * (1 / math.log(2))
    after = b.round(b.emit(Cumsum(axis), logarithms))
    return b.cast(
        scaled(associative_scan(b, scaled(wide, _shifted(b, after, axis, 0) - after), axis, b.mul), after), x.dtype
    )


def _shifted(b: Builder, x: Array, axis: int, first: float) -> Array:
    return b.narrow(b.pad(x, [(int(at == axis), 0) for at in range(x.rank)], first), axis, 0, b.dim(x, axis))


@converts("Cumprod", "CumulativeLogsumexp")
def ConvertScanOperator(b: Builder, node: Node, x: Array, axis: Array) -> Array:
    along, is_product = normalize_axis(constant_int(axis, "the axis"), x.rank), node.op == "Cumprod"
    if node.attr("reverse"):
        x = b.reverse(x, along)
    if node.attr("exclusive"):
        x = _shifted(b, x, along, 1 if is_product else -math.inf)
    x = _running_product(b, x, along) if is_product else associative_scan(b, x, along, lambda p, q: _log_add(b, p, q))
    return b.reverse(x, along) if node.attr("reverse") else x
