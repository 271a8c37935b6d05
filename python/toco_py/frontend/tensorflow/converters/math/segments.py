"""Reductions by segment, counts and histograms."""

from __future__ import annotations

import math

import numpy as np

from toco_py.decompositions.scans import search_sorted
from toco_py.decompositions.segments import along_rows, count_segments, reduce_unbounded, required_length
from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.ir.model import Array, Size
from toco_py.ops import segments
from toco_py.ops.builder import Builder
from toco_py.ops.operands import require
from toco_py.ops.segments import HistogramBin, SegmentSum, reduce_segments

MAX_EXACT_BINS = 1 << 16
KINDS = {"Sum": SegmentSum, "Prod": segments.SegmentProd, "Max": segments.SegmentMax, "Min": segments.SegmentMin}


def _reduction(node: Node) -> str:
    return node.op.partition("Segment")[2].removesuffix("WithNumSegments")


@converts("UnsortedSegmentSum", "UnsortedSegmentProd", "UnsortedSegmentMax", "UnsortedSegmentMin")
def ConvertUnsortedSegmentOperator(b: Builder, node: Node, x: Array, ids: Array, count: Array) -> Array:
    return reduce_segments(b, KINDS[_reduction(node)], x, ids, count)


@converts("SegmentSum", "SegmentProd", "SegmentMax", "SegmentMin", "SegmentMean")
def ConvertSegmentOperator(b: Builder, node: Node, x: Array, ids: Array, count: Size | None = None) -> Array:
    require(ids.rank == 1, f"the segment ids must be a vector, not {ids}")
    reduction, count = _reduction(node), required_length(b, ids) if count is None else count
    result = reduce_unbounded(b, KINDS.get(reduction, SegmentSum), x, ids, count)
    if reduction in ("Sum", "Prod"):
        return result
    sizes = along_rows(b, count_segments(b, ids, count), x)
    if reduction in ("Max", "Min"):
        return b.select(sizes > 0, result, 0)
    divisor = b.cast(b.maximum(sizes, 1), x.dtype)
    return result / (divisor if reduction == "Mean" else b.sqrt(divisor))


@converts("SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN")
@converts("SparseSegmentSumWithNumSegments", "SparseSegmentMeanWithNumSegments", "SparseSegmentSqrtNWithNumSegments")
def ConvertSparseSegmentOperator(
    b: Builder, node: Node, x: Array, indices: Array, ids: Array, count: Array | None = None
) -> Array:
    return ConvertSegmentOperator(b, node, b.gather(x, indices), ids, count)


@converts("Bincount", "DenseBincount")
def ConvertBincountOperator(b: Builder, node: Node, values: Array, size: Array, weights: Array) -> Array:
    values, size = b.vector(values), b.reshape(b.vector(size), [])
    by_row = node.op == "DenseBincount" and values.rank == 2
    rows = [b.dim(values, 0)] if by_row else []
    bins = values + b.expand_dims(b.range(0, rows[0]) * size, 1) if by_row else values
    bins, count = b.reshape(b.select(values < size, bins, -1), [-1]), math.prod(rows) * size
    if node.attr("binary_output", False):
        totals = b.cast(count_segments(b, bins, count) > 0, weights.dtype)
    else:  # no weights means ones, and an open size may turn out to be none
        weights = b.reshape(weights, [-1])
        weights = b.pad(weights, [(0, b.dim(bins, 0) - b.dim(weights, 0))], 1)
        totals = reduce_segments(b, SegmentSum, weights, bins, count)
    return b.reshape(totals, [*rows, size])


def _bin_edges(limits: np.ndarray, count: int) -> np.ndarray:
    """The least value of each bin but the first. Bisection, since TensorFlow's rounding in float64 decides them."""
    start, end = limits.astype(np.float64)
    step, numbers = end / count - start / count, np.arange(1, count)
    below, above = (np.full(count - 1, limit) for limit in limits)
    while True:
        middle = (below | above) - ((below ^ above) >> 1) if limits.dtype.kind in "iu" else below / 2 + above / 2
        if not ((below < middle) & (middle < above)).any():
            return above
        reaches = (middle.astype(np.float64) - start) / step >= numbers
        below, above = np.where(reaches, below, middle), np.where(reaches, middle, above)


@converts("HistogramFixedWidth")
def ConvertHistogramOperator(b: Builder, node: Node, values: Array, limits: Array, count: Array) -> Array:
    bin_count = count.int_splat
    if limits.constant and bin_count is not None and 1 < bin_count <= MAX_EXACT_BINS:
        edges = b.constant(_bin_edges(limits.value, bin_count)[None])
        bins = search_sorted(b, edges, b.reshape(values, [1, -1]), after_equal=True)
    else:
        bins = b.emit(HistogramBin(), values, b.pick(limits, 0), b.pick(limits, 1), count)
    return b.cast(count_segments(b, bins, count), node.dtype("dtype"))
