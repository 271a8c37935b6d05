"""Kernels that move or make elements without arithmetic."""

from __future__ import annotations

from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ops import blocks, shapes, slicing
from toco_py.ops.base import Op
from toco_py.ops.builder import Builder
from toco_py.targets.openvino.network import Network
from toco_py.targets.openvino.table import CHANNELS_FIRST, MOVABLE, NUMBERS, Layer, emits, lowers, plain

CHANNELS_FIRST |= {blocks.DepthToSpace, blocks.SpaceToDepth}

plain(shapes.Shape, "ShapeOf", 3, None, output_type=dtypes.int32)
plain(shapes.Reshape, "Reshape", 1, None, special_zero=False)
plain(shapes.BroadcastTo, "Broadcast", 3, MOVABLE, mode="numpy")
plain(shapes.Tile, "Tile", 1, MOVABLE)


@lowers(shapes.Squeeze, shapes.ExpandDims)
def reshape_empty(b: Builder, op: shapes.Squeeze | shapes.ExpandDims, x: Array) -> Array | None:
    """The runtime makes these a Reshape with -1, which cannot tell an open size beside a zero."""
    if 0 not in x.shape:
        return None
    sizes = b.dims(x)
    if isinstance(op, shapes.ExpandDims):
        return b.full([*sizes[: op.axis], 1, *sizes[op.axis :]], 0, x.dtype)
    return b.full([size for axis, size in enumerate(sizes) if axis not in op.axes], 0, x.dtype)


@emits(shapes.Squeeze)
def squeeze(w: Network, op: shapes.Squeeze, x: Array) -> Layer:
    return Layer("Squeeze", 1, [x, w.ints(op.axes)])


@emits(shapes.ExpandDims)
def expand_dims(w: Network, op: shapes.ExpandDims, x: Array) -> Layer:
    return Layer("Unsqueeze", 1, [x, w.ints([op.axis])])


@emits(shapes.Transpose, dtypes=MOVABLE)
def transpose(w: Network, op: shapes.Transpose, x: Array) -> Layer:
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
