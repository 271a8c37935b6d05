"""Shortening chains of arithmetic."""

from __future__ import annotations

import numpy as np

from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.elementwise import (
    Add,
    Cast,
    Div,
    Mul,
    NotEqual,
    OptionalRounding,
    Select,
    Square,
    SquaredDifference,
    Sub,
)
from toco_py.passes.rewriter import Rules
from toco_py.passes.rules.patterns import small_value, with_constant

rewrites = Rules()

MIN_REPEATED = 1024
MAX_CANCELLED = 32  # a term of this size that cancels costs five of float32's 24 bits


@rewrites(OptionalRounding)
def keep_precision(b: Builder, op: OptionalRounding, x: Array) -> Array:
    return x


@rewrites(Add, commutative=True)
@rewrites(Mul, commutative=True)
@rewrites(Sub)
@rewrites(Div)
def broadcast_repeated_constant(b: Builder, op: Add | Mul | Sub | Div, x: Array, c: Array) -> Array | None:
    """x + [[a, a], [a, a]]  ->  x + a, so that the file need not hold every copy."""
    is_large = c.constant and c.rank > 1 and c.static_size() >= MIN_REPEATED
    if not is_large or c.dtype != dtypes.float32 or c.splat is None or op.infer(x, c) != x.type:
        return None
    return b.emit(op, x, b.constant(c.splat, c.dtype))


def _is_normal(value: np.ndarray) -> bool:
    """Whether a product of two such numbers is still a normal float32."""
    return bool(np.abs(value).min() > 1e-18)


@rewrites(Mul, commutative=True)
@rewrites(Div)
def merge_scales(b: Builder, op: Mul | Div, y: Array, c: Array) -> Array | None:
    """(x * a) * c  ->  x * (a * c)"""
    pair = with_constant(y, Mul) if c.constant and y.is_exclusive else None
    if pair is None:
        return None
    first, second = small_value(pair[1]), small_value(c)
    if first is None or second is None or not _is_normal(second) or not _is_normal(first):
        return None
    if np.broadcast(first, second).size > max(first.size, second.size):
        return None
    return pair[0] * b.emit(op, pair[1], c)


@rewrites(Add, commutative=True)
def merge_shift_into_affine(b: Builder, op: Add, y: Array, c: Array) -> Array | None:
    """(x * a + d) + c  ->  x * a + (d + c), as stacked normalisations give."""
    pair = with_constant(y, Add) if c.constant and y.is_exclusive else None
    if pair is None or not with_constant(pair[0], Mul) or pair[1].shape != c.shape:
        return None
    values = [small_value(pair[1]), small_value(c)]
    return pair[0] + (pair[1] + c) if all(v is not None and np.abs(v).max() < 256 for v in values) else None


@rewrites(Add, commutative=True)
def merge_centring_into_shift(b: Builder, op: Add, y: Array, c: Array) -> Array | None:
    """(x - m) * a + c  ->  x * a + (c - m * a), for a batch norm that follows no layer."""
    pair = with_constant(y, Mul) if c.constant and y.is_exclusive else None
    centring = pair[0].made_by(Sub) if pair and pair[0].other_readers <= 1 else None
    if not pair or not centring or not centring.inputs[1].shape == pair[1].shape == c.shape:
        return None
    mean, scale = small_value(centring.inputs[1]), small_value(pair[1])
    if mean is None or scale is None or small_value(c) is None or np.abs(mean * scale).max() > MAX_CANCELLED:
        return None
    return centring.inputs[0] * pair[1] + (c - centring.inputs[1] * pair[1])


@rewrites(NotEqual)
def mask_as_it_was(b: Builder, op: NotEqual, y: Array, zero: Array) -> Array | None:
    """A boolean that was made a number, and is now tested."""
    cast = y.made_by(Cast) if zero.rank == 0 and zero.splat == 0 else None
    return cast.inputs[0] if cast and cast.inputs[0].dtype == dtypes.bool_ else None


@rewrites(Select)
def select_of_booleans_is_logic(b: Builder, op: Select, condition: Array, x: Array, y: Array) -> Array | None:
    return condition & x if y.dtype == dtypes.bool_ and y.rank == 0 and y.splat is False else None


@rewrites(Square)
def square_of_difference(b: Builder, op: Square, y: Array) -> Array | None:
    difference = y.exclusive_producer(Sub) if y.dtype == dtypes.float32 else None
    return b.emit(SquaredDifference(), *difference.inputs) if difference else None
