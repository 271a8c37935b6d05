"""Kernels that move or make elements without arithmetic."""

from __future__ import annotations

from typing import Any

from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ir.op import Op
from toco_py.ops import blocks, indexing, shapes, slicing
from toco_py.ops.builder import Builder
from toco_py.passes.type_lowerings import in_other_type
from toco_py.targets.tflite.kernels.elementwise import plain
from toco_py.targets.tflite.subgraph import Subgraph
from toco_py.targets.tflite.table import BOOL, NUMBERS, NUMBERS_BYTES, Builtin, emits, lowers
from toco_py.targets.tflite.writer import tensor_type

MOVABLE = NUMBERS_BYTES | BOOL
MAX_XNNPACK_PARTS = 5

plain(shapes.Reshape, "RESHAPE", None)
plain(shapes.Tile, "TILE", NUMBERS | BOOL | {dtypes.uint8, dtypes.string})
plain(shapes.Range, "RANGE", {dtypes.int32, dtypes.int64})
plain(shapes.Bitcast, "BITCAST", None)
plain(slicing.UpdateSlice, "DYNAMIC_UPDATE_SLICE", NUMBERS | BOOL)
plain(indexing.Where, "WHERE", BOOL)
plain(indexing.GatherNd, "GATHER_ND", NUMBERS_BYTES | {dtypes.string})


@lowers(indexing.Where)
def where_true(b: Builder, op: Op, mask: Array) -> Array | None:
    return None if mask.dtype == dtypes.bool_ else b.where(b.cast(mask, dtypes.bool_))


@emits(shapes.Shape)
def shape(w: Subgraph, op: Op, x: Array) -> Builtin:
    return Builtin("SHAPE", [x], "ShapeOptions", out_type=tensor_type(dtypes.int32))


@emits(shapes.Squeeze, max_rank=8)
def squeeze(w: Subgraph, op: shapes.Squeeze, x: Array) -> Builtin:
    return Builtin("SQUEEZE", [x], "SqueezeOptions", squeeze_dims=op.axes)


@emits(shapes.ExpandDims)
def expand_dims(w: Subgraph, op: shapes.ExpandDims, x: Array) -> Builtin:
    return Builtin("EXPAND_DIMS", [x, w.ints(op.axis)])


@emits(shapes.Transpose, dtypes=MOVABLE, max_rank=6)
def transpose(w: Subgraph, op: shapes.Transpose, x: Array) -> Builtin:
    return Builtin("TRANSPOSE", [x, w.ints(op.perm)])


@emits(shapes.BroadcastTo, dtypes=NUMBERS | BOOL | {dtypes.int8}, max_rank=8)
def broadcast_to(w: Subgraph, op: Op, x: Array, shape: Array) -> Builtin:
    return Builtin("BROADCAST_TO", [x, shape]) if x.rank else Builtin("FILL", [shape, x])


@lowers(slicing.Concat)
def concat_few_parts(b: Builder, op: slicing.Concat, *parts: Array) -> Array | None:
    most = MAX_XNNPACK_PARTS
    if len(parts) <= most or parts[0].dtype != dtypes.float32:
        return None
    return b.emit(op, *[b.emit(op, *parts[start : start + most]) for start in range(0, len(parts), most)])


@emits(slicing.Concat, dtypes=MOVABLE, max_rank=6)
def concat(w: Subgraph, op: slicing.Concat, *parts: Array) -> Builtin:
    return Builtin("CONCATENATION", parts, "ConcatenationOptions", axis=op.axis)


@emits(slicing.Slice, dtypes=MOVABLE | {dtypes.string}, max_rank=5)
def slice_(w: Subgraph, op: Op, x: Array, begin: Array, size: Array) -> Builtin:
    if x.known is not None and begin.constant and size.constant:
        # Unlike SLICE, this runs while shapes are prepared, so what it feeds does not become dynamic.
        end = begin.value + w.operator.outputs[0].static_shape
        return strided_slice(w, slicing.StridedSlice((1,) * x.rank), x, begin, w.ints(end))
    return Builtin("SLICE", [x, begin, size])


@lowers(slicing.StridedSlice)
def stop_at_zero(b: Builder, op: slicing.StridedSlice, x: Array, begin: Array, end: Array) -> Array | None:
    """XNNPACK takes an end of 0 for the far edge."""
    empty = [stop == 0 and stride > 0 for stop, stride in zip(end.elements(), op.strides)]
    if not any(empty):
        return None
    x = b.slice(x, [0] * x.rank, [0 if is_empty else -1 for is_empty in empty])
    return b.emit(op, x, begin, b.select(b.constant(empty), dtypes.INT32_MAX, end))


@emits(slicing.StridedSlice, dtypes=MOVABLE | {dtypes.string}, max_rank=5)
def strided_slice(w: Subgraph, op: slicing.StridedSlice, x: Array, begin: Array, end: Array) -> Builtin:
    return Builtin("STRIDED_SLICE", [x, begin, end, w.ints(op.strides)], "StridedSliceOptions")


@emits(slicing.Pad, dtypes=NUMBERS, max_rank=5)
def pad(w: Subgraph, op: Op, x: Array, paddings: Array, value: Array) -> Builtin:
    zero = x.quantization.zero_point.item() if x.quantization else 0
    return Builtin("PAD", [x, paddings]) if value.splat == zero else Builtin("PADV2", [x, paddings, value])


@emits(slicing.MirrorPad, dtypes=NUMBERS_BYTES)
def mirror_pad(w: Subgraph, op: slicing.MirrorPad, x: Array, paddings: Array) -> Builtin:
    return Builtin("MIRROR_PAD", [x, paddings], "MirrorPadOptions", mode=int(op.mode == "symmetric"))


@emits(slicing.Reverse, dtypes=MOVABLE, max_rank=8)
def reverse(w: Subgraph, op: slicing.Reverse, x: Array) -> Builtin:
    return Builtin("REVERSE_V2", [x, w.ints([op.axis])])


@emits(blocks.DepthToSpace, blocks.SpaceToDepth, dtypes=NUMBERS_BYTES)
def depth_to_space(w: Subgraph, op: blocks.DepthToSpace, x: Array) -> Builtin:
    code = "DEPTH_TO_SPACE" if isinstance(op, blocks.DepthToSpace) else "SPACE_TO_DEPTH"
    return Builtin(code, [x], f"{type(op).__name__}Options", block_size=op.block)


@emits(
    blocks.SpaceToBatch,
    blocks.BatchToSpace,
    dtypes=NUMBERS,
    accepts=lambda op, x, _: x.rank == 4 and len(op.block) == 2,
)
def space_to_batch(w: Subgraph, op: blocks.SpaceToBatch, x: Array, amounts: Array) -> Builtin:
    code = "SPACE_TO_BATCH_ND" if isinstance(op, blocks.SpaceToBatch) else "BATCH_TO_SPACE_ND"
    return Builtin(code, [x, w.ints(op.block), amounts])


@lowers(indexing.Gather, indexing.GatherNd)
def gather_with_wide_indices(b: Builder, op: Op, x: Array, indices: Array) -> Array | None:
    return None if indices.dtype in NUMBERS else b.emit(op, x, b.cast(indices, dtypes.int32))


@lowers(indexing.Gather)
def gather_strings_from_vectors(b: Builder, op: Op, x: Array, indices: Array) -> Any:
    return in_other_type(MOVABLE)(b, op, x, indices) if x.dtype == dtypes.string and x.rank > 1 else None


@emits(indexing.Gather, dtypes=MOVABLE | {dtypes.string})
def gather(w: Subgraph, op: indexing.Gather, x: Array, indices: Array) -> Builtin:
    if x.dtype == dtypes.float16 and x.constant:  # few runtimes gather float16, and no version says which
        bits = gather(w, op, Array(dtypes.int16, x.shape, x.constant, x.name), indices)
        return Builtin("BITCAST", [w.add(bits, Array(dtypes.int16, w.operator.outputs[0].shape))])
    return Builtin("GATHER", [x, indices], "GatherOptions", axis=op.axis, batch_dims=op.batch_dims)


plain(indexing.ScatterNd, "SCATTER_ND", NUMBERS)


@lowers(indexing.ScatterNd)
def scatter_with_int32_indices(b: Builder, op: Op, indices: Array, updates: Array, shape: Array) -> Array | None:
    return None if indices.dtype == dtypes.int32 else b.scatter_nd(b.cast(indices, dtypes.int32), updates, shape)


@emits(indexing.Unique, dtypes=NUMBERS_BYTES)
def unique(w: Subgraph, op: Op, x: Array) -> Builtin:
    return Builtin("UNIQUE", [x], "UniqueOptions", idx_out_type=tensor_type(dtypes.int32))
