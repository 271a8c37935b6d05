"""Reductions, Cumsum and top-k."""

from __future__ import annotations

import math
from collections.abc import Sequence

from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.graph.node import Node, constant_int, constant_ints
from toco_py.ir import dims
from toco_py.ir.dtypes import int32, int64
from toco_py.ir.model import Array
from toco_py.ops import reductions
from toco_py.ops.builder import Builder
from toco_py.ops.operands import normalize_axis

REDUCTIONS = {
    "Sum": reductions.Sum,
    "Prod": reductions.Prod,
    "Mean": reductions.Mean,
    "Max": reductions.Max,
    "Min": reductions.Min,
    "Any": reductions.AnyOf,
    "All": reductions.AllOf,
}


@converts(*REDUCTIONS)
def ConvertReduceOperator(b: Builder, node: Node, x: Array, axes: Array) -> Array:
    keep_dims = node.attr("keep_dims") or node.attr("keepdims", False)  # TOCO took either name
    if keep_dims and not (axes.is_static and dims.is_static(axes.elements())):
        return _over_computed_axes(b, REDUCTIONS[node.op], x, b.reshape(b.vector(axes), [-1]))
    return b.reduce(REDUCTIONS[node.op], x, constant_ints(axes, "the axes"), keep_dims)


def _over_computed_axes(b: Builder, kind: type[reductions.Reduce], x: Array, axes: Array) -> Array:
    """Each axis is split in two, one of them of size 1, and the second is reduced."""
    axes = b.select(axes < 0, axes + x.rank, axes)
    for axis in range(x.rank):
        sizes, chosen = b.dims(x), b.any(b.equal(axes, axis))
        if x.shape[axis] != 1:
            size = b.array(sizes[axis], int32)
            before, kept, after = sizes[:axis], b.select(chosen, 1, size), sizes[axis + 1 :]
            split = b.reshape(x, [math.prod(before) * kept, b.select(chosen, size, 1), math.prod(after)])
            x = b.reshape(b.reduce(kind, split, [1]), [*before, kept, *after])
    return x


@converts("ArgMax", "ArgMin")
def ConvertArgMinMaxOperator(b: Builder, node: Node, x: Array, axis: Array) -> Array:
    kind = reductions.ArgMax if node.op == "ArgMax" else reductions.ArgMin
    along, dtype = normalize_axis(constant_int(axis, "the axis"), x.rank), node.dtype("output_type")
    return b.cast(b.emit(kind(along, dtype if dtype == int64 else int32), x), dtype)


@converts("Cumsum")
def ConvertCumsumOperator(b: Builder, node: Node, x: Array, axis: Array) -> Array:
    along = normalize_axis(constant_int(axis, "the axis"), x.rank)
    return b.emit(reductions.Cumsum(along, node.attr("exclusive"), node.attr("reverse")), x)


@converts("TopK", "TopKV2")
def ConvertTopKOperator(b: Builder, node: Node, x: Array, k: Array | None = None) -> Sequence[Array]:
    values, indices = b.top_k(x, node.attr("k") if k is None else k)
    return values, b.cast(indices, node.dtype("index_type")) if node.op == "TopKV2" else indices
