"""Reductions, Cumsum and top-k."""

from __future__ import annotations

from collections.abc import Sequence

from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.converters.axes import Axis, Unranked, reduced
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.ir.dtypes import int32, int64
from toco_py.ir.model import Array
from toco_py.ops import reductions
from toco_py.ops.builder import Builder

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
def ConvertReduceOperator(b: Builder, node: Node, x: Array, axes: Array) -> Array | Unranked:
    keep_dims = node.attr("keep_dims") or node.attr("keepdims", False)  # TOCO took either name
    return reduced(b, REDUCTIONS[node.op], x, axes, keep_dims)


@converts("ArgMax", "ArgMin")
def ConvertArgMinMaxOperator(b: Builder, node: Node, x: Array, axis: Array) -> Array:
    kind = reductions.ArgMax if node.op == "ArgMax" else reductions.ArgMin
    along, dtype = Axis(b, axis, x), node.dtype("output_type")
    return b.cast(along.unfolded(b.emit(kind(along.index, dtype if dtype == int64 else int32), along.folded(x))), dtype)


@converts("Cumsum")
def ConvertCumsumOperator(b: Builder, node: Node, x: Array, axis: Array) -> Array:
    along = Axis(b, axis, x)
    op = reductions.Cumsum(along.index, node.attr("exclusive"), node.attr("reverse"))
    return along.unfolded(b.emit(op, along.folded(x)))


@converts("TopK", "TopKV2")
def ConvertTopKOperator(b: Builder, node: Node, x: Array, k: Array | None = None) -> Sequence[Array]:
    values, indices = b.top_k(x, node.attr("k") if k is None else k)
    return values, b.cast(indices, node.dtype("index_type")) if node.op == "TopKV2" else indices
