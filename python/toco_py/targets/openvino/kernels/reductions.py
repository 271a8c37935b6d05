"""Reductions, scans and top-k."""

from __future__ import annotations

from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ops import reductions
from toco_py.ops.base import Op
from toco_py.targets.openvino.network import Network
from toco_py.targets.openvino.table import BOOL, NUMBERS, Layer, emits

REDUCERS: dict[type[Op], str] = {
    reductions.Sum: "ReduceSum",
    reductions.Prod: "ReduceProd",
    reductions.Mean: "ReduceMean",
    reductions.Max: "ReduceMax",
    reductions.Min: "ReduceMin",
    reductions.AnyOf: "ReduceLogicalOr",
    reductions.AllOf: "ReduceLogicalAnd",
}


@emits(*REDUCERS, dtypes=NUMBERS | BOOL)
def reduce(w: Network, op: reductions.Reduce, x: Array) -> Layer:
    return Layer(REDUCERS[type(op)], 1, [x, w.ints(op.axes)], keep_dims=op.keep_dims)


def _top_k(x: Array, k: Array, axis: int, mode: str, index_type: dtypes.DType) -> Layer:
    return Layer("TopK", 11, [x, k], axis=axis, mode=mode, sort="value", stable=True, index_element_type=index_type)


@emits(reductions.ArgMax, reductions.ArgMin, dtypes=NUMBERS)
def arg_reduce(w: Network, op: reductions.ArgReduce, x: Array) -> Layer:
    shape = (*x.shape[: op.axis], 1, *x.shape[op.axis + 1 :])
    mode, indices = "max" if isinstance(op, reductions.ArgMax) else "min", Array(op.dtype, shape)
    w.add(_top_k(x, w.ints(1), op.axis, mode, op.dtype), Array(x.dtype, shape), indices)
    return Layer("Squeeze", 1, [indices, w.ints([op.axis])])


@emits(reductions.TopK, dtypes=NUMBERS)
def top_k(w: Network, op: Op, x: Array, k: Array) -> Layer:
    return _top_k(x, k, x.rank - 1, "max", dtypes.int32)


@emits(reductions.Cumsum, dtypes=NUMBERS)
def cumsum(w: Network, op: reductions.Cumsum, x: Array) -> Layer:
    return Layer("CumSum", 3, [x, w.ints(op.axis)], exclusive=op.exclusive, reverse=op.reverse)
