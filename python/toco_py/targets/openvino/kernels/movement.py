"""Kernels that move or make elements without arithmetic."""

from __future__ import annotations

from typing import Any

from toco_py.ir import dims, dtypes
from toco_py.ir.model import Array
from toco_py.ir.op import Op
from toco_py.ops import blocks, reductions, shapes, slicing
from toco_py.ops.builder import Builder
from toco_py.targets.openvino.network import Network
from toco_py.targets.openvino.table import CHANNELS_FIRST, MOVABLE, NUMBERS, Layer, emits, lowers, plain

CHANNELS_FIRST |= {blocks.DepthToSpace, blocks.SpaceToDepth}

plain(shapes.Shape, "ShapeOf", 3, None, output_type=dtypes.int32)
plain(shapes.Reshape, "Reshape", 1, None, special_zero=False)
plain(shapes.Tile, "Tile", 1, MOVABLE)


@lowers(shapes.Squeeze, shapes.ExpandDims, shapes.Transpose, reductions.Reduce, reductions.ArgReduce)
def make_empty(b: Builder, op: Op, x: Array) -> Array | None:
    """The runtime makes these a Reshape with -1, which cannot tell an open size beside a zero."""
    dtype, shape = op.infer(x)
    if 0 not in shape:
        return None
    return b.full([size if type(size) is int else b.dim(x, x.shape.index(size)) for size in shape], 0, dtype)


@lowers(shapes.Reshape)
def spell_out_the_rest(b: Builder, op: Op, x: Array, shape: Array) -> Array | None:
    """Beside a size that turns out to be 0, the kernel takes -1 for 0 too. TensorFlow leaves the zeros out."""
    wanted, result = shape.elements(), op.infer(x, shape)[1]
    rests = [axis for axis, size in enumerate(wanted) if size is None or size == -1]
    may_be_zero = [axis for axis, size in enumerate(wanted) if size != -1 and (type(size) is not int or size == 0)]
    if not any(rest != zero for rest in rests for zero in may_be_zero):
        return None
    sizes: list[Any] = b.unstack(shape)
    if len(rests) == 1 and wanted[rests[0]] == -1 and (type(size := result[rests[0]]) is int or size in x.shape):
        sizes[rests[0]] = size if type(size) is int else b.dim(x, x.shape.index(size))
    else:
        least = b.cast(b.any(b.equal(shape, 0)), dtypes.int32)
        rest = b.prod(b.maximum(b.shape(x), least)) // b.prod(b.maximum(shape, 1))
        for axis in rests:
            sizes[axis] = b.select(sizes[axis] < 0, rest, sizes[axis])
    return Builder.place(b, op, [x, b.vector(sizes)], [(x.dtype, result)])[0]


@emits(shapes.BroadcastTo, dtypes=MOVABLE)
def broadcast(w: Network, op: Op, x: Array, shape: Array) -> Layer:
    """In NumPy's mode, the runtime moves it past arithmetic and joins the sizes by their maximum: 0 and 1 give 1."""
    rank = shape.static_size()
    if rank == 0 or w.model.is_static:
        return Layer("Broadcast", 3, [x, shape], mode="numpy")
    return Layer("Broadcast", 3, [w.unsqueezed(x, range(rank - x.rank)), shape, w.ints(range(rank))], mode="explicit")


@emits(shapes.Squeeze)
def squeeze(w: Network, op: shapes.Squeeze, x: Array) -> Layer:
    return Layer("Squeeze", 1, [x, w.ints(op.axes)])


@emits(shapes.ExpandDims)
def expand_dims(w: Network, op: shapes.ExpandDims, x: Array) -> Layer:
    return Layer("Unsqueeze", 1, [x, w.ints([op.axis])])


@emits(shapes.Transpose, dtypes=MOVABLE)
def transpose(w: Network, op: shapes.Transpose, x: Array) -> Layer:
    split = x.made_by(shapes.Reshape)
    if split and not dims.is_static(x.shape[1:]) and dims.is_static(split.inputs[0].shape[1:]) and x.rank > 3:
        x = w.copy(x)  # looking for a channel shuffle, the runtime throws on an open size that has moved
    return Layer("Transpose", 1, [x, w.ints(op.perm)])


@emits(shapes.Range, dtypes=NUMBERS)
def range_(w: Network, op: Op, *inputs: Array) -> Layer:
    return Layer("Range", 4, inputs, output_type=inputs[0].dtype)


@emits(slicing.Concat, dtypes=MOVABLE | {dtypes.string})
def concat(w: Network, op: slicing.Concat, *parts: Array) -> Layer:
    return Layer("Concat", 1, parts, axis=op.axis)


@emits(blocks.DepthToSpace, blocks.SpaceToDepth, dtypes=MOVABLE)
def depth_to_space(w: Network, op: blocks.DepthToSpace, x: Array) -> Layer:
    return Layer(type(op).__name__, 1, [x], block_size=op.block, mode="blocks_first")
