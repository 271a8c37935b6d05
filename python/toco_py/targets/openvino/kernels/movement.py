"""Kernels that move or make elements without arithmetic."""

from __future__ import annotations

from toco_py.ir import dims, dtypes
from toco_py.ir.model import Array
from toco_py.ops import blocks, reductions, shapes, slicing
from toco_py.ops.base import Op
from toco_py.ops.builder import Builder
from toco_py.targets.openvino.network import Network
from toco_py.targets.openvino.table import CHANNELS_FIRST, MOVABLE, NUMBERS, Layer, emits, lowers, plain

CHANNELS_FIRST |= {blocks.DepthToSpace, blocks.SpaceToDepth}

plain(shapes.Shape, "ShapeOf", 3, None, output_type=dtypes.int32)
plain(shapes.Reshape, "Reshape", 1, None, special_zero=False)
plain(shapes.BroadcastTo, "Broadcast", 3, MOVABLE, mode="numpy")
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
    """Beside a size that turns out to be 0, the kernel takes -1 for 0 too."""
    if shape.constant is not None or shape.known is None or -1 not in (sizes := shape.elements()):
        return None
    axis = sizes.index(-1)
    rest = op.infer(x, shape)[1][axis]
    return b.reshape(x, shape + [(rest + 1) * (at == axis) for at in range(len(sizes))]) if type(rest) is int else None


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
