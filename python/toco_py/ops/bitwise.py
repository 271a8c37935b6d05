"""Bitwise ops on integers. All expand into BitwiseXor and RightShift of int32, and arithmetic that wraps."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from toco_py.ir import dtypes
from toco_py.ir.dtypes import int32
from toco_py.ir.model import Array
from toco_py.ops.elementwise import Binary
from toco_py.ops.shapes import Bitcast

if TYPE_CHECKING:
    from toco_py.ops.builder import Builder


class _Logic(Binary):
    def expand(self, b: Builder, x: Array, y: Array) -> Array | None:
        if x.dtype == int32:
            return self.of_words(b, x, y)
        if x.dtype.itemsize < 4:
            return b.cast(b.emit(self, b.cast(x, int32), b.cast(y, int32)), x.dtype)
        return b.emit(Bitcast(x.dtype), b.emit(self, b.emit(Bitcast(int32), x), b.emit(Bitcast(int32), y)))

    def of_words(self, b: Builder, x: Array, y: Array) -> Array | None:
        return None


class BitwiseXor(_Logic):
    evaluate = np.bitwise_xor


class BitwiseAnd(_Logic):
    evaluate = np.bitwise_and

    def of_words(self, b: Builder, x: Array, y: Array) -> Array:
        """x + y = xor + 2 and, taken in halves so that the top bit survives."""
        half_x, half_y, half_xor = (shift_right(b, word, 1) for word in (x, y, b.emit(BitwiseXor(), x, y)))
        return half_x + half_y - half_xor + (x - half_x * 2) * (y - half_y * 2)


class BitwiseOr(_Logic):
    evaluate = np.bitwise_or

    def of_words(self, b: Builder, x: Array, y: Array) -> Array:
        return b.emit(BitwiseXor(), x, y) + b.emit(BitwiseAnd(), x, y)


def _power_of_two(b: Builder, exponent: Array, dtype: dtypes.DType) -> Array:
    return b.gather(b.constant((1 << np.arange(8 * dtype.itemsize)).astype(dtype)), b.cast(exponent, int32))


class LeftShift(Binary):
    """By less than the width of the type."""

    evaluate = np.left_shift

    def expand(self, b: Builder, x: Array, count: Array) -> Array:
        return x * _power_of_two(b, count, x.dtype)


class RightShift(Binary):
    """By less than the width of the type. The sign is kept."""

    evaluate = np.right_shift

    def expand(self, b: Builder, x: Array, count: Array) -> Array:
        count = b.cast(count, int32)
        if x.dtype.itemsize < 4:
            return b.cast(b.emit(self, b.cast(x, int32), count), x.dtype)
        if x.dtype.itemsize == 4:
            word = b.emit(Bitcast(int32), x)
            return b.emit(Bitcast(x.dtype), _shift_words(b, word, _fill(b, x, word), count))
        low, high = b.unstack(b.emit(Bitcast(int32), x), -1)
        fill, is_far, count = _fill(b, x, high), count >= 32, count % 32
        low, high = b.select(is_far, high, low), b.select(is_far, fill, high)
        shifted = [_shift_words(b, low, high, count), _shift_words(b, high, fill, count)]
        return b.emit(Bitcast(x.dtype), b.stack(shifted, -1))


def _fill(b: Builder, x: Array, top_word: Array) -> Array:
    return shift_right(b, top_word, 31) if x.dtype.kind == "i" else b.constant(0, int32)


def _shift_words(b: Builder, low: Array, high: Array, count: Array) -> Array:
    """The low word of high:low >> count. What `high` brings in replaces the sign that `low` spreads."""
    incoming = (high - shift_right(b, low, 31)) * 2 * _power_of_two(b, 31 - count, int32)
    return shift_right(b, low, count) + incoming


def shift_right(b: Builder, x: Array, count: Any) -> Array:
    return b.emit(RightShift(), *b.alike(x, count))
