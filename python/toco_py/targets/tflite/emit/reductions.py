"""Reductions along axes and by segment, scans and top-k."""

from __future__ import annotations

from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ir.op import Op
from toco_py.ops import reductions, segments
from toco_py.targets.tflite.builtin import Builtin, tensor_type
from toco_py.targets.tflite.emit.registry import BOOL, FLOAT_INT32, NUMBERS, NUMBERS_BYTES, emits
from toco_py.targets.tflite.emit.selection import Selection

REDUCERS: dict[type[Op], str] = {
    reductions.Sum: "SUM",
    reductions.Prod: "REDUCE_PROD",
    reductions.Mean: "MEAN",
    reductions.Max: "REDUCE_MAX",
    reductions.Min: "REDUCE_MIN",
    reductions.AnyOf: "REDUCE_ANY",
    reductions.AllOf: "REDUCE_ALL",
}


@emits(*REDUCERS, dtypes=NUMBERS | BOOL, max_rank=6)
def reduce(w: Selection, op: reductions.Reduce, x: Array) -> Builtin:
    return Builtin(REDUCERS[type(op)], [x, w.ints(op.axes)], "ReducerOptions", keep_dims=op.keep_dims)


@emits(reductions.ArgMax, reductions.ArgMin, dtypes=FLOAT_INT32 | BOOL | {dtypes.int8, dtypes.uint8})
def arg_reduce(w: Selection, op: reductions.ArgReduce, x: Array) -> Builtin:
    code, table = ("ARG_MAX", "ArgMaxOptions") if isinstance(op, reductions.ArgMax) else ("ARG_MIN", "ArgMinOptions")
    return Builtin(code, [x, w.ints(op.axis)], table, output_type=tensor_type(op.dtype))


@emits(reductions.Cumsum, dtypes=NUMBERS)
def cumsum(w: Selection, op: reductions.Cumsum, x: Array) -> Builtin:
    return Builtin("CUMSUM", [x, w.ints(op.axis)], "CumsumOptions", exclusive=op.exclusive, reverse=op.reverse)


@emits(reductions.TopK, dtypes=NUMBERS_BYTES)
def top_k(w: Selection, op: reductions.TopK, x: Array, k: Array) -> Builtin:
    return Builtin("TOPK_V2", [x, k])


SEGMENT_REDUCERS: dict[type[Op], str] = {
    segments.SegmentSum: "UNSORTED_SEGMENT_SUM",
    segments.SegmentProd: "UNSORTED_SEGMENT_PROD",
    segments.SegmentMax: "UNSORTED_SEGMENT_MAX",
    segments.SegmentMin: "UNSORTED_SEGMENT_MIN",
}


@emits(*SEGMENT_REDUCERS, dtypes=FLOAT_INT32)
def reduce_segments(w: Selection, op: Op, x: Array, ids: Array, count: Array) -> Builtin:
    return Builtin(SEGMENT_REDUCERS[type(op)], [x, ids, count])
