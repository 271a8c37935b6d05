"""Operators that compute shapes, positions and regular sequences."""

from __future__ import annotations

import math
from collections.abc import Sequence

from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.converters.axes import Axis, chosen_axes
from toco_py.frontend.tensorflow.files import tensors
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.ir import dims
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.operands import require


@converts("EnsureShape")
def ConvertEnsureShapeOperator(b: Builder, node: Node, x: Array) -> Array:
    stated = tensors.shape_of(node.attr("shape"))
    if stated is None:
        return x
    wanted = tuple(dims.fresh() if size is None else size for size in stated)
    require(dims.compatible(x.shape, wanted), f"{x} does not have the shape {dims.show(wanted)}")
    return b.reshape(x, [b.dim(x, axis) if size is None else size for axis, size in enumerate(stated)])


@converts("BroadcastArgs")
def ConvertBroadcastArgsOperator(b: Builder, node: Node, *shapes: Array) -> Array:
    rank = max(shape.static_size() for shape in shapes)
    x, y = (b.concat([b.full([rank - s.static_size()], 1, s.dtype), s], 0) for s in shapes)
    left, right = (tuple(size for size in s.elements() if size is not None) for s in (x, y))
    if len(left) == len(right) == rank:
        dims.broadcast(left, right)  # refuses sizes that do not broadcast
    return b.select(b.equal(y, 1), x, b.select(b.equal(x, 1), y, b.maximum(x, y)))


@converts("ConcatOffset")
def ConvertConcatOffsetOperator(b: Builder, node: Node, axis: Array, *shapes: Array) -> Sequence[Array]:
    mask, offsets = b.cast(chosen_axes(b, axis, shapes[0].static_size()), shapes[0].dtype), [b.full_like(shapes[0], 0)]
    for shape in shapes[:-1]:
        offsets.append(offsets[-1] + shape * mask)
    return offsets


@converts("Empty")
def ConvertEmptyOperator(b: Builder, node: Node, shape: Array) -> Array:
    return b.full(shape, 0, node.dtype("dtype"))


@converts("LinSpace")
def ConvertLinSpaceOperator(b: Builder, node: Node, start: Array, stop: Array, count: Array) -> Array:
    steps, last = b.range(0, b.vector(count)), b.maximum(b.vector(count) - 1, 1)
    values = start + (stop - start) / b.cast(last, start.dtype) * b.cast(steps, start.dtype)
    return b.select(b.equal(steps, last), stop, values)


@converts("UnravelIndex")
def ConvertUnravelIndexOperator(b: Builder, node: Node, indices: Array, shape: Array) -> Array:
    sizes = b.unstack(shape)
    return b.stack([indices // math.prod(sizes[axis + 1 :]) % size for axis, size in enumerate(sizes)])


@converts("Roll")
def ConvertRollOperator(b: Builder, node: Node, x: Array, shifts: Array, axes: Array) -> Array:
    require(shifts.rank == axes.rank <= 1, "the shifts and the axes must both be scalars or vectors")
    for at, operand in enumerate(b.unstack(b.reshape(axes, [-1]))):
        along, shape = Axis(b, operand, x), b.shape(x)
        x, axis = along.folded(x), along.index
        size, shift = b.dim(x, axis), b.pick(b.reshape(shifts, [-1]), at)
        kept = size - b.vector(shift % b.cast(b.maximum(size, 1), shift.dtype))
        rolled = b.concat([b.narrow(x, axis, kept, size - kept), b.narrow(x, axis, 0, kept)], axis)
        x = b.reshape(rolled, shape)
    return x


@converts("DataFormatDimMap")
def ConvertDataFormatDimMapOperator(b: Builder, node: Node, axes: Array) -> Array:
    places = [node.attr("dst_format").index(label) for label in node.attr("src_format")]
    return b.gather(b.constant(places, axes.dtype), axes % len(places))


@converts("DataFormatVecPermute")
def ConvertDataFormatVecPermuteOperator(b: Builder, node: Node, x: Array) -> Array:
    source, destination = node.attr("src_format"), node.attr("dst_format")
    if x.shape[0] == len(source) - 2:  # the spatial sizes alone
        source, destination = ([label for label in order if label in "DHW"] for order in (source, destination))
    require(dims.may_equal(x.shape[0], len(source)), f"{x} does not have an entry for each axis")
    return b.gather(x, [source.index(label) for label in destination])
