"""IEEE float64 arithmetic in int64. Denormals count as zero, as in TensorFlow's kernels on the CPU.

The runtime's casts do the hard parts: int64 to float64 normalises and rounds to even, and the way back shifts.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from toco_py.ir.dtypes import float32, float64, int32, int64
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.reductions import Max, Reduce
from toco_py.ops.shapes import Bitcast

FRACTION_BITS, BIAS, MAX_EXPONENT = 52, 1023, 2047
EXPONENT_UNIT = 1 << FRACTION_BITS
INFINITY, NAN, SIGN_BIT = MAX_EXPONENT * EXPONENT_UNIT, 0x7FF8 << 48, -(1 << 63)
FAR = 10_000  # the exponent of infinity, and negated that of zero: they then overflow and underflow as they should
DIGIT_BITS = 19  # of a quotient, which one division in float32 gets right to within 1


class Unpacked(NamedTuple):
    """The value is significand * 2 ** (exponent - 52), negated if `is_negative`."""

    is_negative: Array
    exponent: Array
    significand: Array  # from 2**52 up to 2**53
    is_nan: Array


def bits_of(b: Builder, x: Array) -> Array:
    return b.emit(Bitcast(int64), x)


def from_bits(b: Builder, bits: Array) -> Array:
    return b.emit(Bitcast(float64), bits)


def is_negative(b: Builder, x: Array) -> Array:
    return bits_of(b, x) < 0


def magnitude(b: Builder, x: Array) -> Array:
    """The bits without the sign."""
    bits = bits_of(b, x)
    return b.select(bits < 0, bits + SIGN_BIT, bits)


def signed(b: Builder, size: Array, negative: Array) -> Array:
    return from_bits(b, size + b.select(negative, b.constant(SIGN_BIT, int64), 0))


def is_nan(b: Builder, x: Array) -> Array:
    return magnitude(b, x) > INFINITY


def order_key(b: Builder, x: Array) -> Array:
    """An integer that sorts as x does, unless that is NaN."""
    return b.select(is_negative(b, x), -magnitude(b, x), magnitude(b, x))


def from_order_key(b: Builder, key: Array) -> Array:
    return signed(b, b.maximum(key, -key), key < 0)


def _scaled_down(b: Builder, whole: Array, count: int | Array) -> Array:
    """The bits of whole / 2**count, for a non-negative integer of up to 53 significant bits."""
    return b.maximum(bits_of(b, b.cast(whole, float64)) - count * EXPONENT_UNIT, 0)


def _truncated(b: Builder, bits: Array) -> Array:
    return b.cast(from_bits(b, bits), int64)


def _split(b: Builder, whole: Array, count: int) -> tuple[Array, Array]:
    """All but the lowest `count` bits, and those."""
    low = whole % (1 << count)
    return _truncated(b, _scaled_down(b, whole - low, count)), low


def _unpack(b: Builder, x: Array) -> Unpacked:
    field, fraction = _split(b, magnitude(b, x), FRACTION_BITS)
    is_zero = b.equal(field, 0)
    exponent = b.select(is_zero, -FAR, b.select(b.equal(field, MAX_EXPONENT), FAR, field - BIAS))
    return Unpacked(is_negative(b, x), exponent, b.select(is_zero, 0, fraction) + EXPONENT_UNIT, is_nan(b, x))


def _pack(b: Builder, negative: Array, whole: Array, exponent: Array, invalid: Array) -> Array:
    """whole * 2**exponent, rounded. The lowest bit of an inexact `whole` must be set, so that it is no tie."""
    field, fraction = _split(b, bits_of(b, b.cast(whole, float64)), FRACTION_BITS)
    field = b.minimum(b.maximum(b.select(b.equal(whole, 0), 0, field + exponent), 0), MAX_EXPONENT)
    size = field * EXPONENT_UNIT + b.select((field > 0) & (field < MAX_EXPONENT), fraction, 0)
    return signed(b, b.select(invalid, NAN, size), negative)


def _aligned(b: Builder, x: Unpacked, exponent: Array, top_bit: int) -> Array:
    """The bits of |x| in units that put 2**exponent at `top_bit`. What is far below one unit stays above zero."""
    return _scaled_down(b, x.significand, b.minimum(exponent - x.exponent, 64) + (FRACTION_BITS - top_bit))


def add(b: Builder, left: Array, right: Array) -> Array:
    swaps = magnitude(b, left) < magnitude(b, right)
    large, small = (_unpack(b, b.select(swaps, *pair)) for pair in ((right, left), (left, right)))
    aligned = _aligned(b, small, large.exponent, 60)
    whole = _truncated(b, aligned)
    addend = whole * 2 + b.cast(b.not_equal(bits_of(b, b.cast(whole, float64)), aligned), int64)
    total = large.significand * (1 << 9) + b.select(b.equal(large.is_negative, small.is_negative), addend, -addend)
    cancels = b.equal(total, 0)
    invalid = large.is_nan | (cancels & b.equal(large.exponent, FAR))
    return _pack(b, large.is_negative & ~cancels, total, large.exponent - 61, invalid)


def multiply(b: Builder, left: Array, right: Array) -> Array:
    x, y = _unpack(b, left), _unpack(b, right)
    (x_high, x_low), (y_high, y_low) = _split(b, x.significand, 27), _split(b, y.significand, 27)
    carry, lowest = _split(b, x_low * y_low, 27)
    middle, low = _split(b, x_high * y_low + x_low * y_high + carry, 17)
    total = x_high * y_high * (1 << 11) + middle * 2 + b.minimum(low + lowest, 1)
    invalid = x.is_nan | y.is_nan | b.equal(x.exponent * y.exponent, -FAR * FAR)
    return _pack(b, b.not_equal(x.is_negative, y.is_negative), total, x.exponent + y.exponent - 61, invalid)


def divide(b: Builder, left: Array, right: Array) -> Array:
    """Long division. The products wrap, but the remainders do not."""
    x, y = _unpack(b, left), _unpack(b, right)
    unit = b.cast(_split(b, y.significand, DIGIT_BITS)[0], float32)
    quotient, rest = b.constant(0, int64), x.significand
    for _ in range(3):
        digit = b.cast(b.round(b.cast(rest, float32) / unit), int64)
        quotient, rest = quotient * (1 << DIGIT_BITS) + digit, rest * (1 << DIGIT_BITS) - digit * y.significand
    total = quotient * 2 + b.minimum(b.maximum(rest, -1), 1)
    invalid = x.is_nan | y.is_nan | b.equal(x.exponent * y.exponent, FAR * FAR)
    exponent = x.exponent - y.exponent - (3 * DIGIT_BITS + 1)
    return _pack(b, b.not_equal(x.is_negative, y.is_negative), total, exponent, invalid)


def square_root(b: Builder, radicand: Array) -> Array:
    """float32's root of the significand, corrected and then lengthened by long division."""
    x = _unpack(b, radicand)
    is_odd = x.exponent % 2
    square = x.significand * (is_odd + 1)
    root = b.cast(b.sqrt(b.cast(square, float32)), int64)
    rest = square - root * root
    for bits in (0, 15, 14):
        digit = b.cast(b.round(b.cast(rest, float32) / b.cast(root, float32) * 2.0 ** (bits - 1)), int64)
        root *= 1 << bits
        root, rest = root + digit, rest * (1 << 2 * bits) - digit * (root * 2 + digit)
    total = root * 2 + b.minimum(b.maximum(rest, -1), 1)
    invalid = x.is_nan | (x.is_negative & (x.exponent > -FAR))
    exponent = b.cast(b.cast(x.exponent, int32) // 2, int64) - (FRACTION_BITS // 2 + 15 + 14 + 1)
    return _pack(b, x.is_negative, total, exponent, invalid)


def total(b: Builder, op: Reduce, terms: Array) -> Array:
    """A sum in fixed point, 62 bits below the largest term. Two halves keep 2**31 terms from overflowing."""
    x = _unpack(b, terms)
    exponent = b.maximum(b.reduce(Max, x.exponent, op.axes, keep_dims=True), -FAR)
    high, low = _split(b, _truncated(b, _aligned(b, x, exponent, 61)), 31)
    is_infinite = b.equal(x.exponent, FAR)
    flags = (x.is_nan, is_infinite & x.is_negative, is_infinite & ~x.is_negative)
    has_nan, has_lowest, has_highest = (b.any(flag, op.axes, True) for flag in flags)
    halves = []
    for half, shift in ((high, 30), (low, 61)):
        whole = b.sum(b.select(x.is_negative, -half, half), op.axes, True)
        invalid = has_nan | (has_lowest & has_highest)
        halves.append(_pack(b, whole < 0, b.maximum(whole, -whole), exponent - shift, invalid))
    result = add(b, *halves)
    return result if op.keep_dims else b.squeeze(result, op.axes)


def truncate(b: Builder, x: Array) -> Array:
    size = magnitude(b, x)
    is_whole = size >= (BIAS + FRACTION_BITS) * EXPONENT_UNIT
    whole = bits_of(b, b.cast(_truncated(b, b.select(is_whole, 0, size)), float64))
    return signed(b, b.select(is_whole, size, whole), is_negative(b, x))


def remainder(b: Builder, x: Array, divisor: int) -> Array:
    """C's fmod, for a divisor from 1 to 2**31."""
    parts, whole = _unpack(b, x), truncate(b, x)
    shift = b.minimum(b.maximum(parts.exponent - FRACTION_BITS, 0), BIAS)
    powers = b.constant(np.array([pow(2, count, divisor) for count in range(BIAS + 1)], int64))
    digits = b.select(shift > 0, parts.significand, _truncated(b, magnitude(b, whole)))
    rest = b.cast(digits % divisor * b.gather(powers, shift) % divisor, float64)
    return signed(b, bits_of(b, rest), parts.is_negative) + (x - whole)
