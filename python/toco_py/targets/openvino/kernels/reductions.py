"""Reductions, scans and top-k."""

from __future__ import annotations

import math

from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ops import reductions
from toco_py.ops.base import Op
from toco_py.ops.builder import Builder
from toco_py.targets.openvino.network import Network
from toco_py.targets.openvino.table import BOOL, FLOAT, NUMBERS, Layer, emits, lowers, native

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
    """The axes are dropped apart: the runtime takes exp(x) / sum(exp(x)) for a softmax even if they were not kept."""
    layer = Layer(REDUCERS[type(op)], 1, [x, w.ints(op.axes)], keep_dims=True)
    if op.keep_dims:
        return layer
    kept = w.add(layer, Array(*op.replace(keep_dims=True).infer(x)))
    return Layer("Squeeze", 1, [kept, w.ints(op.axes)])


@lowers(reductions.Max, reductions.Min)
def reach_infinity(b: Builder, op: reductions.Reduce, x: Array) -> Array | None:
    """The kernel starts from the largest finite number. Among halved values, that stands for infinity."""
    if x.dtype not in FLOAT:
        return None
    return native(b, op, x * 0.5) * 2


@lowers(reductions.Mean)
def mean_of_nothing(b: Builder, op: reductions.Mean, x: Array) -> Array | None:
    """It is NaN, where the kernel gives 0."""
    if x.dtype not in FLOAT or all(type(x.shape[axis]) is int and x.shape[axis] != 0 for axis in op.axes):
        return None
    count = b.array(math.prod(b.dim(x, axis) for axis in op.axes), dtypes.int32)
    return native(b, op, x) + b.select(count > 0, b.constant(0, x.dtype), math.nan)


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
