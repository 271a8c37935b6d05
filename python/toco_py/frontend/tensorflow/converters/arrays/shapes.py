"""Operators that read, change or make shapes."""

from __future__ import annotations

import math
from collections.abc import Sequence

from toco_py.errors import Unsupported
from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.converters.axes import Unranked, computed_axis, known_axes, spliced_shape
from toco_py.frontend.tensorflow.graph.node import Node, constant_int
from toco_py.frontend.tensorflow.graph.values import Composite, required_array
from toco_py.ir import dims, dtypes
from toco_py.ir.model import Array
from toco_py.ops import shapes
from toco_py.ops.builder import Builder
from toco_py.ops.operands import normalize_axis, vector_elements


@converts("Shape", "ShapeN")
def ConvertShapeOperator(b: Builder, node: Node, *inputs: Array | Composite) -> Sequence[Array]:
    return [b.cast(x.shape(b) if isinstance(x, Composite) else b.shape(x), node.dtype("out_type")) for x in inputs]


@converts("Size")
def ConvertSizeOperator(b: Builder, node: Node, x: Array) -> Array:
    return b.prod(b.cast(b.shape(x), node.dtype("out_type")))


@converts("Rank")
def ConvertRankOperator(b: Builder, node: Node, x: Array) -> Array:
    return b.constant(x.rank, dtypes.int32)


@converts("Reshape")
def ConvertReshapeOperator(b: Builder, node: Node, x: Array | Unranked, shape: Array) -> Array:
    return b.reshape(x.with_all_axes if isinstance(x, Unranked) else x, b.with_rank(shape, 1))


@converts("Squeeze")
def ConvertSqueezeOperator(b: Builder, node: Node, x: Array) -> Array:
    axes = node.attr("squeeze_dims")
    if not axes and not x.is_static:
        raise Unsupported(f"the rank of the result depends on the open sizes of {x}; give --input_shapes")
    return b.squeeze(x, axes or [axis for axis, size in enumerate(x.shape) if size == 1])


@converts("ExpandDims")
def ConvertExpandDimsOperator(b: Builder, node: Node, x: Array, axis: Array) -> Array:
    if known_axes(axis) is None:
        return b.reshape(x, spliced_shape(b, b.shape(x), computed_axis(b, axis, x.rank + 1), 0, [1]))
    return b.expand_dims(x, constant_int(axis, "the axis"))


@converts("Transpose")
def ConvertTransposeOperator(b: Builder, node: Node, x: Array, perm: Array) -> Array:
    order = vector_elements(perm, x.rank, "the permutation")
    if (known := dims.static(order)) is not None:
        return b.transpose(x, [normalize_axis(axis, x.rank) for axis in known])
    # Only the run knows the order, so each element is gathered from its offset.
    sizes, axes = b.dims(x), b.reshape(b.vector(perm), [x.rank]) % x.rank
    strides = b.gather(b.vector([math.prod(sizes[axis + 1 :]) for axis in range(x.rank)]), axes)
    shape, offsets = b.gather(b.shape(x), axes), b.vector([0])
    for size, stride in zip(b.unstack(shape), b.unstack(strides)):
        offsets = b.reshape(b.expand_dims(offsets, 1) + b.range(0, size) * stride, [-1])
    return b.reshape(b.gather(b.reshape(x, [-1]), offsets), shape)


@converts("Fill")
def ConvertFillOperator(b: Builder, node: Node, shape: Array, value: Array) -> Array:
    return b.broadcast_to(b.reshape(value, []), b.with_rank(shape, 1))


@converts("ZerosLike", "OnesLike")
def ConvertZerosLikeOperator(b: Builder, node: Node, x: Array | Composite) -> Array | Composite:
    if isinstance(x, Composite) and node.op == "ZerosLike":
        return x.zeros_like(b)
    x = required_array(x, "its input")
    return b.full_like(x, int(node.op == "OnesLike"))


@converts("BroadcastTo")
def ConvertBroadcastToOperator(b: Builder, node: Node, x: Array, shape: Array) -> Array:
    return b.broadcast_to(x, shape)


@converts("Tile")
def ConvertTileOperator(b: Builder, node: Node, x: Array, multiples: Array) -> Array:
    return b.tile(x, multiples)


@converts("Range")
def ConvertRangeOperator(b: Builder, node: Node, start: Array, limit: Array, step: Array) -> Array:
    return b.range(*(b.reshape(x, []) for x in (start, limit, step)))


@converts("Bitcast")
def ConvertBitcastOperator(b: Builder, node: Node, x: Array) -> Array:
    return b.emit(shapes.Bitcast(node.dtype("type")), x)
