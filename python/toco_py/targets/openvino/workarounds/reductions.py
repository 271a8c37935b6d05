"""Float reductions at infinity and over nothing."""

from __future__ import annotations

import math

from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ops import reductions
from toco_py.ops.builder import Builder
from toco_py.passes.legalize import once
from toco_py.passes.rewriter import Rules
from toco_py.targets.openvino.dtypes import FLOAT

lowers = Rules()


@lowers(reductions.Max, reductions.Min)
@once
def reach_infinity(b: Builder, op: reductions.Reduce, x: Array) -> Array | None:
    """The kernel starts from the largest finite number. Among halved values, that stands for infinity."""
    if x.dtype not in FLOAT:
        return None
    return b.emit(op, x * 0.5) * 2


@lowers(reductions.Mean)
@once
def mean_of_nothing(b: Builder, op: reductions.Mean, x: Array) -> Array | None:
    """It is NaN, where the kernel gives 0."""
    if x.dtype not in FLOAT or all(type(x.shape[axis]) is int and x.shape[axis] != 0 for axis in op.axes):
        return None
    count = b.array(math.prod(b.dim(x, axis) for axis in op.axes), dtypes.int32)
    return b.emit(op, x) + b.select(count > 0, b.constant(0, x.dtype), math.nan)
