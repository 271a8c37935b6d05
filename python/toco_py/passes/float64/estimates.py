"""float64 values computed in float32, where that is exact or keeps a small relative error in every element."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from toco_py.ir import dims, dtypes
from toco_py.ir.dtypes import float32
from toco_py.ir.model import Array
from toco_py.ir.op import Op
from toco_py.ops import activations, elementwise, indexing, reductions
from toco_py.ops.builder import Builder

MAX_ERROR = 1024  # roundings of float32, at worst: 6e-5
MAX_EXPONENT = 126  # of float32
FUNCTION_ERROR = 16
MAX_ROOT = 2.0**24  # beyond it, float64's own rounding shows in a line

_ORDERING = (elementwise.Maximum, elementwise.Minimum, reductions.Max, reductions.Min)
_KEEP_DIGITS = (*_ORDERING, elementwise.Neg, elementwise.Abs, activations.Clamp)
_STEPS = (elementwise.Floor, elementwise.Ceil, elementwise.Round, elementwise.Sign)
RANKINGS = (reductions.ArgReduce, reductions.TopK, indexing.Unique)
_KEEP_RANGE = (elementwise.Log, elementwise.Sin, elementwise.Cos, activations.Tanh, elementwise.FloorMod)
_NEVER_NEGATIVE = (elementwise.Abs, elementwise.Square, elementwise.SquaredDifference, elementwise.Sqrt)


class Exponents(NamedTuple):
    """Magnitudes other than 0 lie between these powers of two."""

    low: float
    high: float

    @property
    def fit_float32(self) -> bool:
        return max(-self.low, self.high) <= MAX_EXPONENT

    def times(self, other: Exponents) -> Exponents:
        return Exponents(self.low + other.low, self.high + other.high)

    def power(self, exponent: float) -> Exponents:
        return Exponents(*sorted((self.low * exponent, self.high * exponent)))

    def either(self, other: Exponents) -> Exponents:
        return Exponents(min(self.low, other.low), max(self.high, other.high))


DATA = Exponents(-90, 90)  # assumed of floats that only the run knows, which leaves room to scale them by constants
UNBOUNDED = Exponents(-math.inf, math.inf)


class Line(NamedTuple):
    """slope * x + offset, for float32 x."""

    x: Array
    slope: np.ndarray
    offset: np.ndarray


class Estimate(NamedTuple):
    value: Array  # float32
    error: int  # in roundings; 0 is exact
    exponents: Exponents
    is_nonnegative: bool = False
    line: Line | None = None
    is_whole: bool = False

    @property
    def is_in_range(self) -> bool:
        """If not, it may have overflowed or vanished, and is good only for a cast to float32."""
        return self.exponents.fit_float32

    @property
    def keeps_sign(self) -> bool:
        """At the root of a line, float64's own rounding decides the sign."""
        return self.is_in_range and (self.line is None or not self.line.offset.any())


def estimate_of(b: Builder, x: Array) -> Estimate:
    """Of any array of real numbers, by a cast."""
    value = b.cast(x, float32)
    if x.constant:
        data = x.value
        is_exact = np.array_equal(value.value, data, equal_nan=True)
        return Estimate(value, int(not is_exact), _exponents(data), not (data < 0).any())
    if dtypes.is_float(x.dtype):
        return Estimate(value, int(x.dtype == dtypes.float64), DATA)
    is_size = x.known is not None and all(size is not None and dims.is_nonnegative(size) for size in x.elements())
    bits = 32 if is_size else 8 * x.dtype.itemsize
    return Estimate(value, int(bits > 16), Exponents(0, bits), is_size or x.dtype.kind != "i", is_whole=True)


def _exponents(data: np.ndarray) -> Exponents:
    powers = np.log2(np.abs(data[np.isfinite(data) & (data != 0)]))
    return Exponents(float(powers.min(initial=0)), float(powers.max(initial=0)))


def apply(b: Builder, op: Op, inputs: Sequence[Array], operands: Sequence[Estimate]) -> Estimate | None:
    """`operands` stand for the op's data. None if float32 could magnify an error, or lose a value to its range."""
    line = _line(op, inputs, operands)
    accuracy = _accuracy(op, inputs[0], operands)
    if accuracy is None or accuracy[0] > MAX_ERROR:
        return _along(b, line) if line else None
    replaced = list(inputs)
    replaced[op.data] = [x.value for x in operands]
    return Estimate(b.emit(op, *replaced), *accuracy, _is_nonnegative(op, operands), line)


def _accuracy(op: Op, data: Array, operands: Sequence[Estimate]) -> tuple[int, Exponents] | None:
    """The result's error and range."""
    x, y = operands[0], operands[-1]
    error = max(each.error for each in operands)
    exponents = functools.reduce(Exponents.either, [each.exponents for each in operands])
    if isinstance(op, activations.Clamp):
        limits = np.array([op.low, op.high])
        return max(error, int(any(limits.astype(float32) != limits))), exponents.either(_exponents(limits))
    if op.moves or isinstance(op, _KEEP_DIGITS) or (not error and isinstance(op, _STEPS)):
        return error, exponents
    if not exponents.fit_float32:
        return None
    if isinstance(op, elementwise.Mul | elementwise.Div | elementwise.Square):
        return x.error + y.error + 2, x.exponents.times(y.exponents.power(-1 if isinstance(op, elementwise.Div) else 1))
    if isinstance(op, elementwise.Sqrt | elementwise.Rsqrt):
        return error + 4, exponents.power(0.5 if isinstance(op, elementwise.Sqrt) else -0.5)
    if isinstance(op, elementwise.Pow) and (power := y.value.splat) and not y.error and math.isfinite(power):
        return math.ceil(abs(power)) * (x.error + 1) + FUNCTION_ERROR, x.exponents.power(power)
    if isinstance(op, elementwise.Log) and x.is_whole:  # it would magnify an error only near 1
        return FUNCTION_ERROR, exponents.either(Exponents(-1, 0))
    never_cancels = all(each.is_nonnegative for each in operands)
    if isinstance(op, elementwise.Add | elementwise.Sub):
        is_safe = not error or (never_cancels and isinstance(op, elementwise.Add))
        return (error + 1, exponents.times(Exponents(0, 1))) if is_safe else None
    if isinstance(op, reductions.Sum | reductions.Mean):
        count = dims.product(data.shape[axis] for axis in op.axes)
        if not (never_cancels and isinstance(count, int)):
            return None
        return error + count, exponents.times(Exponents(-count.bit_length(), count.bit_length()))
    if not error and isinstance(op, elementwise.Elementwise | activations.Softmax):
        return FUNCTION_ERROR, DATA.either(exponents) if isinstance(op, _KEEP_RANGE) else UNBOUNDED
    return None


def _is_nonnegative(op: Op, operands: Sequence[Estimate]) -> bool:
    signs = [x.is_nonnegative for x in operands]
    if isinstance(op, activations.Clamp):
        return op.low >= 0
    if isinstance(op, elementwise.Maximum):
        return any(signs)
    keeps_sign = op.moves or isinstance(op, (elementwise.Add, elementwise.Mul, elementwise.Div, reductions.Reduce))
    return isinstance(op, _NEVER_NEGATIVE) or bool(keeps_sign and all(signs))


def _line(op: Op, inputs: Sequence[Array], operands: Sequence[Estimate]) -> Line | None:
    """The result as a line, if the op shifts or scales one by a constant."""
    if not isinstance(op, elementwise.Add | elementwise.Sub | elementwise.Mul | elementwise.Div):
        return None
    at = int(inputs[0].is_constant)
    x, other = operands[at], inputs[1 - at]
    line = x.line if x.error else Line(x.value, np.ones(()), np.zeros(()))
    if line is None or not other.constant or (at and isinstance(op, elementwise.Div)):
        return None
    with np.errstate(all="ignore"):
        if isinstance(op, elementwise.Mul | elementwise.Div):
            slope, offset = op.evaluate(line.slope, other.value), op.evaluate(line.offset, other.value)
        elif at and isinstance(op, elementwise.Sub):
            slope, offset = -line.slope, other.value - line.offset
        else:
            slope, offset = line.slope, op.evaluate(line.offset, other.value)
        slope, offset = np.broadcast_arrays(slope, offset)
        is_tame = np.isfinite(slope).all() and ((np.abs(offset) <= MAX_ROOT * np.abs(slope)) | (slope == 0)).all()
    return Line(line.x, slope, offset) if is_tame and DATA.times(_exponents(slope)).fit_float32 else None


def _along(b: Builder, line: Line) -> Estimate:
    """slope * (x - root), with the root in two parts. Near it the first difference is exact, so nothing cancels."""
    is_flat = line.slope == 0
    root = np.where(is_flat, 0, -line.offset / np.where(is_flat, 1, line.slope))
    high = b.constant(root, float32)
    distance = b.select(b.equal(line.x, high), 0, line.x - high)  # the Select keeps a runtime from joining the parts
    value = (distance - (root - high.value)) * line.slope + np.where(is_flat, line.offset, 0)
    return Estimate(value, 4, DATA.times(_exponents(line.slope)), line=line)


def compare(b: Builder, op: Op, inputs: Sequence[Array], operands: Sequence[Estimate]) -> Array | None:
    """Of exact operands. A constant that float32 lacks is replaced by the neighbour that gives the same answers."""
    values = []
    for at, (x, estimate) in enumerate(zip(inputs, operands)):
        value = estimate.value
        if estimate.error:
            if not x.constant or not estimate.is_in_range:
                return None
            near, wanted = value.value, x.value
            if isinstance(op, elementwise.Equal | elementwise.NotEqual):
                near = np.where(near == wanted, near, np.nan)
            elif isinstance(op, elementwise.Less) == bool(at):
                near = np.where(near < wanted, np.nextafter(near, np.float32(np.inf)), near)
            else:
                near = np.where(near > wanted, np.nextafter(near, np.float32(-np.inf)), near)
            value = b.constant(near, float32)
        values.append(value)
    return b.emit(op, *values)
