"""Avoiding work on shapes, and copies that undo each other."""

from __future__ import annotations

from toco_py.ir import dims
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.shapes import Shape
from toco_py.ops.slicing import Concat, Slice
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
