"""Avoiding work on shapes, and copies that undo each other."""

from __future__ import annotations

import math

from toco_py.analysis.bounds import value_bounds
from toco_py.ir import dims, dtypes
from toco_py.ir.model import Array
from toco_py.ops import windows
from toco_py.ops.builder import Builder
from toco_py.ops.elementwise import Add
from toco_py.ops.image import MaxPool
from toco_py.ops.linear import Dense
from toco_py.ops.shapes import Shape
from toco_py.ops.slicing import Concat, Pad, Slice
from toco_py.passes.rewriter import Rewriter, Rules

rewrites = Rules()

MAX_PARTS_SEARCHED = 16


@rewrites(Shape)
def read_sizes_from_the_inputs(b: Rewriter, op: Shape, x: Array) -> Array | None:
    """Reading the shape of an inner tensor would keep it from fusing, and split a delegate's partition."""
    if x.producer is None or b.in_subgraph:
        return None
    origins = {size: (source, axis) for source in b.inputs for axis, size in enumerate(source.shape)}
    if not all(type(size) is int or size in origins for size in x.shape):
        return None
    return b.vector([size if type(size) is int else b.dim(*origins[size]) for size in x.shape])


@rewrites(Shape)
def read_sizes_from_numbers(b: Builder, op: Shape, x: Array) -> Array | None:
    """Strings that are made from numbers must have no reader, since no runtime can make them."""
    if x.dtype != dtypes.string:
        return None
    from toco_py.decompositions.text import numbers_like

    numbers = numbers_like(b, x)
    return numbers and b.shape(numbers)


@rewrites(Slice)
def slice_the_source(b: Builder, op: Slice, y: Array, begin: Array, size: Array) -> Array | None:
    """A slice of a slice, or of one part of a concatenation."""
    producer = y.made_by((Slice, Concat))
    if producer is None or not begin.constant or not size.constant or y.known is not None:
        return None
    shape = op.infer(y, begin, size)[1]
    if isinstance(producer.op, Slice):
        x, first, _ = producer.inputs
        sizes = dims.static(shape)
        return b.slice(x, first + begin, sizes) if first.constant and sizes is not None else None
    axis, starts = producer.op.axis, begin.value.ravel().tolist()
    if len(producer.inputs) > MAX_PARTS_SEARCHED or not isinstance(shape[axis], int):
        return None
    for part in producer.inputs:
        length = part.shape[axis]
        if not isinstance(length, int) or starts[axis] < 0:
            return None
        if starts[axis] + shape[axis] <= length:
            return b.slice(part, starts, [n if type(n) is int else -1 for n in shape])
        starts[axis] -= length
    return None


@rewrites(Add)
def add_before_splitting(b: Builder, op: Add, x: Array, y: Array) -> Array | None:
    """The same part of two dense layers, such as one gate of a recurrent cell. The other gates share the sum."""
    left, right = x.exclusive_producer(Slice), y.exclusive_producer(Slice)
    if not left or not right or list(left.inputs[1:]) != list(right.inputs[1:]):
        return None
    p, q = left.inputs[0], right.inputs[0]
    return (
        b.emit(left.op, p + q, *left.inputs[1:]) if p.made_by(Dense) and q.made_by(Dense) and p.type == q.type else None
    )


@rewrites(MaxPool)
def pad_with_zeros_after_relu(b: Builder, op: MaxPool, y: Array) -> Array | None:
    """In place of -inf, which neither a delegate nor an integer tensor takes."""
    pad = y.made_by(Pad)
    if pad is None or pad.inputs[2].splat != -math.inf or not pad.inputs[1].constant:
        return None
    x, amounts, _ = pad.inputs
    reaches_data = windows.is_valid(op.padding) and (amounts.value.max(1) < [1, *op.window, 1]).all()
    return b.emit(op, b.pad(x, amounts)) if reaches_data and value_bounds(x)[0] >= 0 else None
