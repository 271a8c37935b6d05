"""Sparse tensors, which are three dense ones: int64 indices, values and an int64 shape."""

from __future__ import annotations

from collections.abc import Sequence

from toco_py.decompositions.complex_numbers import conjugate
from toco_py.decompositions.segments import count_segments, reduce_unbounded, scatter_into
from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.converters.axes import Unranked, chosen_axes, without_axes
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.ir.dtypes import int32, int64
from toco_py.ir.model import Array
from toco_py.ops import indexing, segments
from toco_py.ops.builder import Builder
from toco_py.ops.operands import normalize_axis, require
from toco_py.ops.segments import SegmentSum, reduce_segments


def _ascending_order(b: Builder, keys: Array) -> Array:
    """Stable, for keys that are not negative."""
    return b.top_k(-keys, b.dim(keys, 0))[1]


def _strides(b: Builder, shape: Array) -> Array:
    rank = shape.static_size()
    return b.stack([b.prod(b.narrow(shape, 0, axis + 1, -1)) for axis in range(rank)])


def _positions(b: Builder, indices: Array, shape: Array) -> Array:
    """In int64: a sparse tensor may have more elements than a dense one can."""
    return b.sum(indices * _strides(b, shape), [1])


@converts("SparseReshape")
def ConvertSparseReshapeOperator(
    b: Builder, node: Node, indices: Array, shape: Array, wanted: Array
) -> Sequence[Array]:
    rest = b.prod(shape) // b.maximum(b.prod(b.abs(wanted)), 1)
    wanted = b.select(wanted < 0, rest, wanted)
    divisors = b.maximum(wanted, 1)
    return b.expand_dims(_positions(b, indices, shape), 1) // _strides(b, divisors) % divisors, wanted


@converts("SparseReorder")
def ConvertSparseReorderOperator(
    b: Builder, node: Node, indices: Array, values: Array, shape: Array
) -> Sequence[Array]:
    order = _ascending_order(b, _positions(b, indices, shape))
    return b.gather(indices, order), b.gather(values, order)


@converts("SparseFillEmptyRows")
def ConvertSparseFillEmptyRowsOperator(
    b: Builder, node: Node, indices: Array, values: Array, shape: Array, default: Array
) -> Sequence[Array]:
    is_empty = b.equal(count_segments(b, b.pick(indices, 0, 1), b.pick(shape, 0)), 0)
    added, count = b.where(is_empty), b.dim(values, 0)
    indices = b.concat([indices, b.pad(added, [(0, 0), (0, b.dim(indices, 1) - 1)])], 0)
    values = b.concat([values, b.full([b.dim(added, 0)], default, values.dtype)], 0)
    order = _ascending_order(b, b.vector(b.pick(indices, 0, 1)))
    places = reduce_segments(b, SegmentSum, b.range(0, b.dim(order, 0)), order, b.dim(order, 0))
    return b.gather(indices, order), b.gather(values, order), is_empty, b.cast(b.narrow(places, 0, 0, count), int64)


@converts("SparseSlice")
def ConvertSparseSliceOperator(
    b: Builder, node: Node, indices: Array, values: Array, shape: Array, start: Array, size: Array
) -> Sequence[Array]:
    kept = b.where(b.all((indices >= start) & (indices < start + size), [1]))
    return b.gather_nd(indices, kept) - start, b.gather_nd(values, kept), b.maximum(b.minimum(size, shape - start), 0)


@converts("SparseConcat")
def ConvertSparseConcatOperator(b: Builder, node: Node, *inputs: Array) -> Sequence[Array]:
    count = node.attr("N")
    indices, values, shapes = (list(inputs[at * count : (at + 1) * count]) for at in range(3))
    rank, shape = shapes[0].static_size(), shapes[0]
    mask = b.constant([axis == normalize_axis(node.attr("concat_dim"), rank) for axis in range(rank)], int64)
    for at in range(1, count):
        indices[at], shape = indices[at] + shape * mask, shape + shapes[at] * mask
    return [*ConvertSparseReorderOperator(b, node, b.concat(indices, 0), b.concat(values, 0), shape), shape]


@converts("SparseTensorDenseMatMul")
def ConvertSparseDenseMatMulOperator(
    b: Builder, node: Node, indices: Array, values: Array, shape: Array, dense: Array
) -> Array:
    require(dense.rank == 2, f"the dense operand must be a matrix, not {dense}")
    outer, indices = int(node.attr("adjoint_a")), b.vector(indices)
    values = conjugate(b, values) if outer else values
    dense = b.swap_last_axes(conjugate(b, dense)) if node.attr("adjoint_b") else dense
    terms = b.gather(dense, b.pick(indices, 1 - outer, 1)) * b.expand_dims(values, 1)
    return reduce_segments(b, SegmentSum, terms, b.pick(indices, outer, 1), b.pick(shape, outer))


@converts("SparseTensorDenseAdd")
def ConvertSparseDenseAddOperator(
    b: Builder, node: Node, indices: Array, values: Array, shape: Array, dense: Array
) -> Array:
    return scatter_into(b, dense, b.reshape(indices, [-1, dense.rank]), values, SegmentSum)


@converts("SparseDenseCwiseAdd", "SparseDenseCwiseMul", "SparseDenseCwiseDiv")
def ConvertSparseDenseElementwiseOperator(
    b: Builder, node: Node, indices: Array, values: Array, shape: Array, dense: Array
) -> Array:
    rank = shape.static_size()
    dense = b.with_rank(dense, rank)
    met = b.gather_nd(dense, b.minimum(b.reshape(b.vector(indices), [-1, rank]), b.shape(dense) - 1))
    return {"Add": b.add, "Mul": b.mul, "Div": b.div}[node.op[-3:]](values, met)


@converts("SparseReduceSum", "SparseReduceMax")
def ConvertSparseReduceOperator(
    b: Builder, node: Node, indices: Array, values: Array, shape: Array, axes: Array
) -> Array | Unranked:
    mask = b.cast(~chosen_axes(b, axes, shape.static_size()), int32)
    sizes = b.select(mask > 0, b.vector(shape), 1)
    ids, count = _positions(b, b.vector(indices) * mask, sizes), b.prod(sizes)
    if node.op == "SparseReduceSum":
        result = reduce_segments(b, SegmentSum, values, ids, count)
    else:
        largest = reduce_unbounded(b, segments.SegmentMax, values, ids, count)
        result = b.select(count_segments(b, ids, count) > 0, largest, 0)
    result = b.reshape(result, sizes)
    return result if node.attr("keep_dims") else without_axes(b, result, axes)


@converts("SparseSoftmax")
def ConvertSparseSoftmaxOperator(b: Builder, node: Node, indices: Array, values: Array, shape: Array) -> Array:
    indices, values = ConvertSparseReorderOperator(b, node, indices, values, shape)
    outer = shape.static_size() - 1
    rows, ids = b.apply(
        indexing.Unique(), [_positions(b, b.narrow(indices, 1, 0, outer), b.narrow(shape, 0, 0, outer))]
    )
    weights = b.exp(values - b.gather(reduce_segments(b, segments.SegmentMax, values, ids, b.dim(rows, 0)), ids))
    return weights / b.gather(reduce_segments(b, SegmentSum, weights, ids, b.dim(rows, 0)), ids)
