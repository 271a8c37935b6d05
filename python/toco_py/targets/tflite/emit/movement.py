"""Kernels that move or make elements without arithmetic."""

from __future__ import annotations

from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ir.op import Op
from toco_py.ops import blocks, indexing, shapes, slicing, state
from toco_py.ops.quantization import QuantizedLookup
from toco_py.targets.tflite.builtin import Builtin, tensor_type
from toco_py.targets.tflite.emit.registry import BOOL, MOVABLE, NUMBERS, NUMBERS_BYTES, emits, plain
from toco_py.targets.tflite.emit.selection import Selection

plain(shapes.Reshape, "RESHAPE", None)
plain(shapes.Tile, "TILE", NUMBERS | BOOL | {dtypes.uint8, dtypes.string})
plain(shapes.Range, "RANGE", {dtypes.int32, dtypes.int64})
plain(shapes.Bitcast, "BITCAST", None)
plain(slicing.UpdateSlice, "DYNAMIC_UPDATE_SLICE", NUMBERS | BOOL)
plain(indexing.Where, "WHERE", BOOL)
plain(indexing.GatherNd, "GATHER_ND", NUMBERS_BYTES | {dtypes.string})


@emits(shapes.Shape)
def shape(w: Selection, op: Op, x: Array) -> Builtin:
    return Builtin("SHAPE", [x], "ShapeOptions", out_type=tensor_type(dtypes.int32))


@emits(shapes.Squeeze, max_rank=8)
def squeeze(w: Selection, op: shapes.Squeeze, x: Array) -> Builtin:
    return Builtin("SQUEEZE", [x], "SqueezeOptions", squeeze_dims=op.axes)


@emits(shapes.ExpandDims)
def expand_dims(w: Selection, op: shapes.ExpandDims, x: Array) -> Builtin:
    return Builtin("EXPAND_DIMS", [x, w.ints(op.axis)])


@emits(shapes.Transpose, dtypes=MOVABLE, max_rank=6)
def transpose(w: Selection, op: shapes.Transpose, x: Array) -> Builtin:
    return Builtin("TRANSPOSE", [x, w.ints(op.perm)])


@emits(shapes.BroadcastTo, dtypes=NUMBERS | BOOL | {dtypes.int8}, max_rank=8)
def broadcast_to(w: Selection, op: Op, x: Array, shape: Array) -> Builtin:
    return Builtin("BROADCAST_TO", [x, shape]) if x.rank else Builtin("FILL", [shape, x])


@emits(slicing.Concat, dtypes=MOVABLE, max_rank=6)
def concat(w: Selection, op: slicing.Concat, *parts: Array) -> Builtin:
    return Builtin("CONCATENATION", parts, "ConcatenationOptions", axis=op.axis)


@emits(slicing.Slice, dtypes=MOVABLE | {dtypes.string}, max_rank=5)
def slice_(w: Selection, op: Op, x: Array, begin: Array, size: Array) -> Builtin:
    if x.known is not None and begin.constant and size.constant:
        # Unlike SLICE, this runs while shapes are prepared, so what it feeds does not become dynamic.
        end = begin.value + w.operator.outputs[0].static_shape
        return Builtin("STRIDED_SLICE", [x, begin, w.ints(end), w.ints([1] * x.rank)], "StridedSliceOptions")
    return Builtin("SLICE", [x, begin, size])


@emits(slicing.StridedSlice, dtypes=MOVABLE | {dtypes.string}, max_rank=5)
def strided_slice(w: Selection, op: slicing.StridedSlice, x: Array, begin: Array, end: Array) -> Builtin:
    return Builtin("STRIDED_SLICE", [x, begin, end, w.ints(op.strides)], "StridedSliceOptions")


@emits(slicing.Pad, dtypes=NUMBERS, max_rank=5)
def pad(w: Selection, op: Op, x: Array, paddings: Array, value: Array) -> Builtin:
    zero = x.quantization.zero_point.item() if x.quantization else 0
    return Builtin("PAD", [x, paddings]) if value.splat == zero else Builtin("PADV2", [x, paddings, value])


@emits(slicing.MirrorPad, dtypes=NUMBERS_BYTES)
def mirror_pad(w: Selection, op: slicing.MirrorPad, x: Array, paddings: Array) -> Builtin:
    return Builtin("MIRROR_PAD", [x, paddings], "MirrorPadOptions", mode=int(op.mode == "symmetric"))


@emits(slicing.Reverse, dtypes=MOVABLE, max_rank=8)
def reverse(w: Selection, op: slicing.Reverse, x: Array) -> Builtin:
    return Builtin("REVERSE_V2", [x, w.ints([op.axis])])


@emits(blocks.DepthToSpace, blocks.SpaceToDepth, dtypes=NUMBERS_BYTES)
def depth_to_space(w: Selection, op: blocks.DepthToSpace, x: Array) -> Builtin:
    code = "DEPTH_TO_SPACE" if isinstance(op, blocks.DepthToSpace) else "SPACE_TO_DEPTH"
    return Builtin(code, [x], f"{type(op).__name__}Options", block_size=op.block)


@emits(
    blocks.SpaceToBatch,
    blocks.BatchToSpace,
    dtypes=NUMBERS,
    accepts=lambda op, x, _: x.rank == 4 and len(op.block) == 2,
)
def space_to_batch(w: Selection, op: blocks.SpaceToBatch, x: Array, amounts: Array) -> Builtin:
    code = "SPACE_TO_BATCH_ND" if isinstance(op, blocks.SpaceToBatch) else "BATCH_TO_SPACE_ND"
    return Builtin(code, [x, w.ints(op.block), amounts])


@emits(indexing.Gather, dtypes=MOVABLE | {dtypes.string})
def gather(w: Selection, op: indexing.Gather, x: Array, indices: Array) -> Builtin:
    return Builtin("GATHER", [x, indices], "GatherOptions", axis=op.axis, batch_dims=op.batch_dims)


@emits(QuantizedLookup)
def embedding_lookup(w: Selection, op: Op, table: Array, indices: Array) -> Builtin:
    return Builtin("EMBEDDING_LOOKUP", [indices, table])


plain(indexing.ScatterNd, "SCATTER_ND", NUMBERS)


@emits(indexing.Unique, dtypes=NUMBERS_BYTES)
def unique(w: Selection, op: Op, x: Array) -> Builtin:
    return Builtin("UNIQUE", [x], "UniqueOptions", idx_out_type=tensor_type(dtypes.int32))


@emits(state.RandomUniform, state.RandomNormal)
def draw(w: Selection, op: state.Random, shape: Array) -> Builtin:
    code = "RANDOM_UNIFORM" if isinstance(op, state.RandomUniform) else "RANDOM_STANDARD_NORMAL"
    return Builtin(code, [shape], "RandomOptions", seed=op.seed, seed2=op.seed2)
