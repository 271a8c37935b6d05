"""Reductions by segment."""

from __future__ import annotations

from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ir.op import Op
from toco_py.ops import segments
from toco_py.ops.builder import Builder
from toco_py.targets.tflite.subgraph import Subgraph
from toco_py.targets.tflite.table import FLOAT_INT32, Builtin, emits, lowers

CODES: dict[type[Op], str] = {
    segments.SegmentSum: "UNSORTED_SEGMENT_SUM",
    segments.SegmentProd: "UNSORTED_SEGMENT_PROD",
    segments.SegmentMax: "UNSORTED_SEGMENT_MAX",
    segments.SegmentMin: "UNSORTED_SEGMENT_MIN",
}


@emits(*CODES, dtypes=FLOAT_INT32)
def reduce_segments(w: Subgraph, op: Op, x: Array, ids: Array, count: Array) -> Builtin:
    return Builtin(CODES[type(op)], [x, ids, count])


@lowers(segments.SegmentMax, segments.SegmentMin)
def start_from_own_limit(b: Builder, op: segments.SegmentReduce, x: Array, ids: Array, count: Array) -> Array | None:
    """Computed in another type, an empty segment would hold that type's limit."""
    if x.dtype == dtypes.float64:
        narrow = b.emit(op, b.cast(x, dtypes.float32), ids, count)
        return b.select(b.equal(narrow, op.identity(narrow.dtype)), op.identity(x.dtype), b.cast(narrow, x.dtype))
    if x.dtype.itemsize >= 4:
        return None
    wide = b.emit(op, b.cast(x, dtypes.float32 if dtypes.is_float(x.dtype) else dtypes.int32), ids, count)
    return b.cast(b.emit(op.combine, wide, b.constant(op.identity(x.dtype), wide.dtype)), x.dtype)
