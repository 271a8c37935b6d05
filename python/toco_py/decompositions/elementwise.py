"""Arithmetic in terms of other arithmetic."""

from __future__ import annotations

from toco_py.decompositions import decomposes
from toco_py.decompositions.integer_math import floor_quotient, integer_power, power_by_squaring
from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.elementwise import (
    Abs,
    Cast,
    Div,
    FloorDiv,
    Neg,
    NotEqual,
    Pow,
    Rsqrt,
    Sign,
    Square,
    SquaredDifference,
    is_unchanged_by,
)
from toco_py.ops.quantization import FakeQuant


@decomposes(Div)
def div(b: Builder, op: Div, x: Array, y: Array) -> Array | None:
    if x.dtype.kind != "i":
        return x // y if x.dtype.kind == "u" else None
    rounded_away = b.not_equal(x % y, 0) & b.not_equal(x < 0, y < 0)
    return x // y + b.cast(rounded_away, x.dtype)


@decomposes(FloorDiv)
def floor_div(b: Builder, op: FloorDiv, x: Array, y: Array) -> Array | None:
    if x.dtype not in (dtypes.int64, dtypes.uint32):
        return None
    if _fits_int32(x) and _fits_int32(y):
        return b.cast(b.cast(x, dtypes.int32) // b.cast(y, dtypes.int32), x.dtype)
    return b.cast(floor_quotient(b, b.cast(x, dtypes.int64), b.cast(y, dtypes.int64)), x.dtype)


def _fits_int32(x: Array) -> bool:
    """Whether x certainly fits int32: a size that was cast from it, or a small constant."""
    cast = x.made_by(Cast)
    if cast:
        return cast.inputs[0].dtype == dtypes.int32 and x.dtype == dtypes.int64 and x.known is not None
    return x.splat is not None and 0 <= x.splat <= dtypes.INT32_MAX


@decomposes(Pow)
def power(b: Builder, op: Pow, x: Array, y: Array) -> Array | None:
    exponent = y.splat
    if isinstance(exponent, int | float) and exponent >= 1 and exponent % 1 == 0 and is_unchanged_by(x, y, exponent):
        return power_by_squaring(x, int(exponent))
    return integer_power(b, x, y) if dtypes.is_integer(x.dtype) else None


@decomposes(SquaredDifference)
def squared_difference(b: Builder, op: SquaredDifference, x: Array, y: Array) -> Array:
    return (x - y) * (x - y)


@decomposes(NotEqual)
def not_equal(b: Builder, op: NotEqual, x: Array, y: Array) -> Array:
    return ~b.equal(x, y)


@decomposes(Neg)
def neg(b: Builder, op: Neg, x: Array) -> Array:
    return x * -1 if dtypes.is_float(x.dtype) else 0 - x


@decomposes(Abs)
def absolute(b: Builder, op: Abs, x: Array) -> Array:
    return x if x.dtype.kind == "u" else b.maximum(x, -x)


@decomposes(Sign)
def sign(b: Builder, op: Sign, x: Array) -> Array:
    return b.select(x > 0, 1, x if x.dtype.kind == "u" else b.select(x < 0, -1, x))


@decomposes(Square)
def square(b: Builder, op: Square, x: Array) -> Array:
    return x * x


@decomposes(Rsqrt)
def rsqrt(b: Builder, op: Rsqrt, x: Array) -> Array:
    return 1 / b.sqrt(x)


@decomposes(FakeQuant)
def fake_quant(b: Builder, op: FakeQuant, x: Array) -> Array:
    return b.clamp(b.floor(x / op.scale + 0.5), op.lowest, op.highest) * op.scale
