"""Kernels that need help at the ends of the float range: casts, RSQRT and LOG.

The help is added as the file is written, so that it is left out where the operator has been quantised.
"""

from __future__ import annotations

import math

import numpy as np

from toco_py.ir import dtypes
from toco_py.ir.constants import Constant
from toco_py.ir.model import Array
from toco_py.ir.op import Op
from toco_py.ops.builder import Builder
from toco_py.ops.elementwise import Add, Cast, Log, Rsqrt
from toco_py.ops.shapes import Bitcast
from toco_py.passes.rank_lowerings import in_lower_rank
from toco_py.targets.tflite.kernels._bounds import bounds
from toco_py.targets.tflite.subgraph import Subgraph
from toco_py.targets.tflite.table import FLOAT, Builtin, emits, lowers

TINY = 1e-37  # XNNPACK takes a denormal for zero
MAX_EPSILON = 0.01


def _scalar(value: float, dtype: dtypes.DType = dtypes.float32) -> Array:
    return Array(dtype, (), Constant(np.array(value, dtype)))


def _if_below(w: Subgraph, x: Array, limit: float, usual: Builtin, otherwise: Array) -> Builtin:
    is_below = w.add(Builtin("LESS", [x, _scalar(limit)]), Array(dtypes.bool_, x.shape))
    return Builtin("SELECT_V2", [is_below, w.add(usual, Array(otherwise.dtype, x.shape)), otherwise])


@lowers(Cast)
def cast_in_steps(b: Builder, op: Cast, x: Array) -> Array | None:
    """The kernel lacks uint64, and saturates floats where TensorFlow wraps."""
    if op.dtype == dtypes.uint64 and x.dtype.kind in "biu":
        return b.emit(Bitcast(op.dtype), b.cast(x, dtypes.int64))
    if x.dtype == dtypes.uint64:
        signed = b.emit(Bitcast(dtypes.int64), x)
        if op.dtype.kind in "biu":
            return b.cast(signed, op.dtype)
        return b.cast(b.cast(signed, dtypes.float32) + b.select(signed < 0, 2.0**64, 0.0), op.dtype)
    if not (dtypes.is_float(x.dtype) and dtypes.is_integer(op.dtype)) or op.dtype == dtypes.uint64:
        return None
    if x.dtype.itemsize < 4:
        return b.cast(b.cast(x, dtypes.float32), op.dtype)
    if op.dtype not in (dtypes.int32, dtypes.int64):
        return b.cast(b.cast(x, dtypes.int64 if op.dtype == dtypes.uint32 else dtypes.int32), op.dtype)
    return in_lower_rank(4)(b, op, x) if x.rank > 4 else None


@emits(Cast, accepts=lambda op, x: not {x.dtype, op.dtype} & {dtypes.string, dtypes.uint64, dtypes.complex128})
def cast(w: Subgraph, op: Cast, x: Array) -> Builtin:
    usual = Builtin("CAST", [x])
    if not (dtypes.is_float(x.dtype) and dtypes.is_integer(op.dtype)):
        return usual
    lowest = np.iinfo(op.dtype).min  # what TensorFlow makes of NaN and of all that is too large
    limit = -float(lowest)
    if x.dtype != dtypes.float32:  # the largest values in range round up to the limit
        x, limit = w.add(Builtin("CAST", [x]), Array(dtypes.float32, x.shape)), limit * (1 + 2**-23)
    return _if_below(w, x, limit, usual, _scalar(lowest, op.dtype))


@emits(Log, dtypes=FLOAT, max_rank=4)
def log(w: Subgraph, op: Op, x: Array) -> Builtin:
    """XNNPACK gives about 88 for infinity and for NaN."""
    usual = Builtin("LOG", [x])
    return usual if x.quantization or bounds(x)[1] < math.inf else _if_below(w, x, math.inf, usual, x)


@emits(Rsqrt, dtypes=FLOAT, max_rank=5)
def rsqrt(w: Subgraph, op: Op, x: Array) -> Builtin:
    """XNNPACK gives NaN for zero."""
    if x.quantization or bounds(x)[0] > TINY or _has_epsilon(x):
        return Builtin("RSQRT", [x])
    return Builtin("DIV", [_scalar(1), w.add(Builtin("SQRT", [x]), Array(*x.type))], "DivOptions")


def _has_epsilon(x: Array) -> bool:
    """As a variance has, whose sign cannot always be seen."""
    total = x.made_by(Add)
    return total is not None and any(TINY < (term.splat or 0) <= MAX_EPSILON for term in total.inputs)
