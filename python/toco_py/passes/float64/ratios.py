"""float64 values that are quotients of integers, such as Python's `/` makes, computed in integers.

Below MAX_TERM, two such quotients that differ are further apart than float64 rounds. So each compares with another,
and rounds to a whole number, as the exact quotient does.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from toco_py.ir import dims, dtypes
from toco_py.ir.dtypes import DType, float32, int64
from toco_py.ir.model import Array
from toco_py.ir.op import Op
from toco_py.ops import elementwise, reductions
from toco_py.ops.blocks import SpaceToBatch
from toco_py.ops.builder import Builder
from toco_py.passes.float64.emulation import count_reduced

MAX_TERM = 2**50
MAX_CONSTANT_DENOMINATOR = 1000
MAX_DISTINCT_CONSTANTS = 64
ROUNDINGS = (elementwise.Floor, elementwise.Ceil, elementwise.Round)
_KEEP_DENOMINATOR = (
    elementwise.Maximum,
    elementwise.Minimum,
    elementwise.Neg,
    elementwise.Abs,
    reductions.Max,
    reductions.Min,
)


class Ratio(NamedTuple):
    numerator: Array  # int64
    denominator: Array  # int64 and not negative; only a computed one may be zero
    bound: int  # of the numerator's magnitude
    denominator_bound: int
    roundings: int = 0  # by float64; at 2 it compares rightly only with exact values, and at 3 it only rounds rightly

    @property
    def scale(self) -> int:
        """The denominator if that is one number, else 0."""
        return int(self.denominator.splat or 0)

    @property
    def is_whole(self) -> bool:
        return self.denominator.splat == 1


class Ratios:
    """Arithmetic on ratios. A method gives None where float64's result may be another."""

    def __init__(self, b: Builder, has_64_bits: bool) -> None:
        self.b = b
        self.max_integer = 2**63 if has_64_bits else 2**31  # a runtime that cannot hold an integer fails the run

    def of_integers(self, x: Array) -> Ratio | None:
        if x.dtype == dtypes.uint64:
            return None
        bound = 1 if x.dtype == dtypes.bool_ else 2**31 if x.known is not None else 256**x.dtype.itemsize
        return self._over(self.b.cast(x, int64), 1, bound)

    def of_constant(self, value: np.ndarray) -> Ratio | None:
        if not np.abs(value).max(initial=0) < MAX_TERM / MAX_CONSTANT_DENOMINATOR:
            return None
        parts = np.unique(value[value % 1 != 0]).tolist()
        if len(parts) > MAX_DISTINCT_CONSTANTS:
            return None
        scale = math.lcm(*(Fraction(part).limit_denominator(MAX_CONSTANT_DENOMINATOR).denominator for part in parts))
        if scale > MAX_CONSTANT_DENOMINATOR:
            return None
        whole = np.rint(value * scale)
        bound = int(np.abs(whole).max(initial=0))
        if bound >= self.max_integer or (whole / scale != value).any():
            return None
        return self._over(self.b.constant(whole, int64), scale, bound, int(scale.bit_count() > 1))

    def apply(self, op: Op, inputs: Sequence[Array], operands: Sequence[Ratio]) -> Ratio | None:
        """`operands` stand for the op's data."""
        x, y = operands[0], operands[-1]
        if op.moves or isinstance(op, _KEEP_DENOMINATOR):
            return self._rearranged(op, inputs, operands)
        if isinstance(op, ROUNDINGS):
            return self._rounded(op, x)
        if isinstance(op, elementwise.Mul | elementwise.Square):
            return self._product(x, y)
        if isinstance(op, elementwise.Add | elementwise.Sub):
            return self._sum(op, x, y)
        if x.roundings or y.roundings:
            return None
        if isinstance(op, elementwise.Div):
            return self._quotient(x, y)
        if isinstance(op, elementwise.FloorMod) and y.numerator.splat:
            return self._sum(op, x, y)
        if isinstance(op, reductions.Sum | reductions.Cumsum | reductions.Mean):
            return self._total(op, x)
        return None

    def compare(self, op: Op, x: Ratio, y: Ratio) -> Array | None:
        b, bounds = self.b, (x.bound * y.denominator_bound, y.bound * x.denominator_bound)
        if x.roundings + y.roundings > 2 or min(max(bounds), self.max_integer) > MAX_TERM:
            return None
        if x.scale and y.scale:
            return b.emit(op, *self._common([x, y])[0])
        holds = b.emit(op, x.numerator * y.denominator, y.numerator * x.denominator)
        is_finite = (x.denominator > 0) & (y.denominator > 0)
        return b.select(is_finite, holds, b.emit(op, self.as_float32(x), self.as_float32(y)))

    def as_float32(self, x: Ratio) -> Array:
        return self.b.cast(x.numerator, float32) / self.b.cast(x.denominator, float32)

    def as_integer(self, x: Ratio, dtype: DType) -> Array:
        """As Cast does, this makes the lowest integer of what is out of range."""
        b, limit = self.b, min(2**63 if dtype in (int64, dtypes.uint32) else 2**31, self.max_integer)
        whole, fits = x.numerator / b.maximum(x.denominator, 1), x.denominator > 0
        if x.bound > limit:
            fits &= (whole < limit) & (whole > -limit)
        return b.cast(b.select(fits, whole, -limit), dtype)

    def _over(self, numerator: Array, denominator: int, bound: int, roundings: int = 0) -> Ratio | None:
        if denominator >= self.max_integer:
            return None
        return self._checked(Ratio(numerator, self.b.constant(denominator, int64), bound, denominator, roundings))

    def _checked(self, x: Ratio) -> Ratio | None:
        x = x._replace(bound=min(x.bound, self.max_integer))
        return x if max(x.bound, min(x.denominator_bound, self.max_integer)) <= MAX_TERM else None

    def _common(self, operands: Sequence[Ratio]) -> tuple[list[Array], int, list[int]]:
        """The numerators over one denominator, that, and their bounds. Each denominator must be a number."""
        scale = math.lcm(*(x.scale for x in operands))
        factors = [scale // x.scale for x in operands]
        bounds = [x.bound * factor for x, factor in zip(operands, factors)]
        return [x.numerator * factor for x, factor in zip(operands, factors)], scale, bounds

    def _rearranged(self, op: Op, inputs: Sequence[Array], operands: Sequence[Ratio]) -> Ratio | None:
        b, roundings = self.b, max(x.roundings for x in operands)

        def applied(data: Sequence[Array]) -> Array:
            replaced = list(inputs)
            replaced[op.data] = data
            return b.emit(op, *replaced)

        if isinstance(op, reductions.Reduce) and not inputs[0].is_static:  # the extreme of nothing is infinite
            return None
        if all(x.scale for x in operands):
            numerators, scale, bounds = self._common(operands)
            return self._over(applied(numerators), scale, max(bounds), roundings)
        if isinstance(op, elementwise.Maximum | elementwise.Minimum):
            x, y = operands
            is_first = self.compare(elementwise.Less(), *((y, x) if isinstance(op, elementwise.Maximum) else (x, y)))
            if is_first is None:
                return None
            is_first |= b.equal(x.numerator, 0) & b.equal(x.denominator, 0)  # NaN
            return self._rearranged(elementwise.Select(), [is_first, *inputs], operands)
        if not op.moves:
            return None
        padding = int(isinstance(op, SpaceToBatch))  # its zeros must become 0 / 1, since 0 / 0 is NaN
        denominator = applied([b.broadcast_to(x.denominator - padding, b.shape(x.numerator)) for x in operands])
        denominator += padding
        bound, denominator_bound = max(x.bound for x in operands), max(x.denominator_bound for x in operands)
        return Ratio(applied([x.numerator for x in operands]), denominator, bound, denominator_bound, roundings)

    def _rounded(self, op: Op, x: Ratio) -> Ratio:
        b, divisor = self.b, self.b.maximum(x.denominator, 1)
        whole, rest = x.numerator // divisor, x.numerator % divisor
        if isinstance(op, elementwise.Ceil):
            whole += b.minimum(rest, 1)
        elif isinstance(op, elementwise.Round):
            whole += b.cast(rest + whole % 2 > divisor - rest, int64)
        denominator = b.minimum(x.denominator, 1)  # infinity and NaN stay
        return Ratio(whole, denominator, x.bound, 1, int(denominator.splat != 1))

    def _sum(self, op: Op, x: Ratio, y: Ratio) -> Ratio | None:
        """One term may be rounded: wherever the sum fits float64, so does that term."""
        least, most = sorted((x.roundings, y.roundings))
        if least or most > 2 or not (x.scale and y.scale):
            return None
        numerators, scale, bounds = self._common([x, y])
        return self._over(self.b.emit(op, *numerators), scale, sum(bounds), 2 if most else 0)

    def _product(self, x: Ratio, y: Ratio) -> Ratio | None:
        if x.roundings:
            x, y = y, x
        if x.roundings:
            return None
        if y.roundings and not _is_close_constant(y):
            can_adjust = x.is_whole and y.roundings == 1 and self.max_integer < MAX_TERM  # else emulation does it
            return self._multiple(x.numerator, y) if can_adjust else None
        scale = x.scale * y.scale
        return self._over(x.numerator * y.numerator, scale, x.bound * y.bound, 2 * y.roundings)

    def _multiple(self, count: Array, x: Ratio) -> Ratio:
        """count * x. Where the exact product is whole or a half, float64's may lie just beside it, and so does this."""
        b, numerator = self.b, count * x.numerator
        top, bottom = b.abs(x.numerator), b.maximum(x.denominator, 1)
        halves, is_beside = b.abs(numerator) * 2 // bottom, b.not_equal(numerator * 2 % bottom, 0)
        top_power, bottom_power, power = (_power_below(b, each) for each in (top, bottom, halves))
        top, bottom = top * b.maximum(bottom_power // top_power, 1), bottom * b.maximum(top_power // bottom_power, 1)
        top = rest = b.select(top < bottom, top * 2, top)  # top / bottom is now the significand
        for bits in (8, 8, 8, 8, 8, 8, 4):
            rest = rest * (1 << bits) % bottom
        error = b.select(rest * 2 < bottom, -rest, bottom - rest)  # x is off by error / (top * 2**52) of itself
        steps = b.select((error < 0) & b.equal(halves, power), b.constant(4, int64), 2)  # finer below a power of two
        is_off = ~is_beside & (halves * b.abs(error) * steps > top * power)
        nudge = b.select(is_off, b.sign(error) * b.sign(numerator), 0)
        return Ratio(numerator * 4 + nudge, x.denominator * 4, self.max_integer, self.max_integer, 3)

    def _quotient(self, x: Ratio, y: Ratio) -> Ratio | None:
        b, bound = self.b, x.bound * y.denominator_bound
        numerator, divisor = x.numerator * y.denominator, y.numerator * x.denominator
        numerator = numerator * b.select(divisor < 0, b.constant(-1, int64), 1)
        if scale := abs(int(divisor.splat or 0)):
            return self._over(numerator, scale, bound, int(scale.bit_count() > 1))
        return self._checked(Ratio(numerator, b.abs(divisor), bound, y.bound * x.denominator_bound, 1))

    def _total(self, op: reductions.Reduce | reductions.Cumsum, x: Ratio) -> Ratio | None:
        b, axes = self.b, op.axes if isinstance(op, reductions.Reduce) else (op.axis,)
        count = dims.product(x.numerator.shape[axis] for axis in axes)
        bound = x.bound * (count if isinstance(count, int) else 2**31)
        if not isinstance(op, reductions.Mean):
            return self._over(b.emit(op, x.numerator), x.scale, bound)
        total = self._over(b.sum(x.numerator, axes, op.keep_dims), x.scale, bound)
        divisor = self.of_integers(count_reduced(b, op, x.numerator))
        return self._quotient(total, divisor) if total and divisor else None


def _power_below(b: Builder, x: Array) -> Array:
    """The largest power of two that is not above x, or 1."""
    powers = b.constant(1 << np.arange(31), int64)
    return b.gather(powers, b.sum(b.cast(b.expand_dims(x, -1) >= b.narrow(powers, 0, 1, -1), dtypes.int32), [-1]))


def _is_close_constant(x: Ratio) -> bool:
    """Whether float64 holds it so well that a multiple rounds to the exact one: 0.8 does, but 90 * 0.7 is below 63."""
    if x.roundings > 1 or x.numerator.splat is None or not x.scale:
        return False
    exact = Fraction(int(x.numerator.splat), x.scale)
    return abs(Fraction(float(exact)) - exact) * 2**54 <= abs(exact)
