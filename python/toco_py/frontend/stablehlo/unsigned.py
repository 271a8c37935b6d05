"""uint32 arithmetic in int32. Random keys are uint32, for which TFLite needs int64 and OpenVINO has only 31 bits."""

from __future__ import annotations

import numpy as np

from toco_py.ir import dtypes
from toco_py.ir.dtypes import DType
from toco_py.ir.model import Array
from toco_py.ir.op import Op
from toco_py.ops.bitwise import shift_right
from toco_py.ops.builder import Builder
from toco_py.ops.shapes import Bitcast

TOP_BIT = -(2**31)


def as_integers(b: Builder, x: Array, kind: str) -> Array:
    """The same bits as a signed ("i") or unsigned ("u") integer."""
    return b.emit(Bitcast(np.dtype(f"{kind}{x.dtype.itemsize}")), x)


def on_signed_bits(b: Builder, op: Op, *operands: Array) -> Array:
    """An op that gives the same bits whether its operands are signed or not."""
    if operands[-1].dtype != dtypes.uint32:
        return b.emit(op, *operands)
    signed = [as_integers(b, x, "i") if x.dtype == dtypes.uint32 else x for x in operands]
    return as_integers(b, b.emit(op, *signed), "u")


def order_key(b: Builder, x: Array) -> Array:
    """For uint32, int32 values in the same order; any other array as it is."""
    return as_integers(b, x, "i") + TOP_BIT if x.dtype == dtypes.uint32 else x


def extreme(b: Builder, op: Op, x: Array, y: Array) -> Array:
    """A Maximum or a Minimum."""
    result = b.emit(op, order_key(b, x), order_key(b, y))
    return as_integers(b, result + TOP_BIT, "u") if x.dtype == dtypes.uint32 else result


def divide(b: Builder, x: Array, y: Array) -> tuple[Array, Array]:
    """The quotient and the remainder of uint32. Half of x is divided, and one subtraction finishes the work."""
    n, d = as_integers(b, x, "i"), as_integers(b, y, "i")
    half = as_integers(b, shift_right(b, x, 1), "i")
    quotient = b.select(d > 0, half // b.maximum(d, 1), 0) * 2
    rest = n - quotient * d
    has_more = b.cast(rest + TOP_BIT >= d + TOP_BIT, dtypes.int32)
    return as_integers(b, b.select(b.equal(d, 0), -1, quotient + has_more), "u"), as_integers(
        b, rest - has_more * d, "u"
    )


def cast(b: Builder, x: Array, dtype: DType) -> Array:
    if x.dtype == dtypes.uint32 and dtype == dtypes.float32:  # both halves are exact, so it is rounded once
        word = as_integers(b, x, "i")
        low = word % 65536
        return b.cast((word - low) // 65536 % 65536, dtype) * 65536.0 + b.cast(low, dtype)
    if x.dtype == dtypes.uint32 and dtype.kind in "iub" and dtype.itemsize <= 4 and dtype != x.dtype:
        return b.cast(as_integers(b, x, "i"), dtype)
    if dtype == dtypes.uint32 and x.dtype.kind == "i" and x.dtype.itemsize <= 4:
        return as_integers(b, b.cast(x, dtypes.int32), "u")
    return b.cast(x, dtype)
