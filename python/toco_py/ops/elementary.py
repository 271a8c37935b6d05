"""Elementary functions that a target may lack.

The expansions keep their relative accuracy for tiny and huge inputs. They pass infinities through Select and
Maximum, never through arithmetic, because some kernels clamp their results to the finite range.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from toco_py.ir.dtypes import float32
from toco_py.ir.model import Array
from toco_py.ops.activations import Elu, LeakyRelu
from toco_py.ops.elementwise import Atan2, Unary

if TYPE_CHECKING:
    from toco_py.ops.builder import Builder

LOG_OF_TWICE_THE_LARGEST = 89.415985  # where sinh and cosh leave float32
SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def fitted(b: Builder, x: Array, function: Callable[[float], float], low: float, high: float, degree: int) -> Array:
    """The polynomial that meets a smooth `function` at the Chebyshev points of [low, high]."""
    points = np.cos((np.arange(degree + 1) + 0.5) * math.pi / (degree + 1))
    middle, radius = (high + low) / 2, (high - low) / 2
    values = [function(middle + radius * point) for point in points.tolist()]
    if degree < 5:  # short enough to be stable without centring
        return b.polynomial(x, np.polyfit(middle + radius * points, values, degree)[::-1].tolist())
    return b.polynomial((x - middle) * (1 / radius), np.polyfit(points, values, degree)[::-1].tolist())


def with_sign_of(b: Builder, x: Array, magnitude: Array) -> Array:
    return b.select(x < 0, -magnitude, magnitude)


def towards_zero(b: Builder, x: Array) -> Array:
    return b.select(x < 0, b.ceil(x), b.floor(x))


def unless_unbounded(b: Builder, x: Array, y: Array) -> Array:
    """y, but x itself where that is +inf or NaN."""
    return b.select(x < math.inf, y, x)


class Function(Unary):
    """`formula` is the function in float32, the widest type that targets compute in."""

    formula: ClassVar[Callable[..., Array]]

    def expand(self, b: Builder, x: Array) -> Array:
        return b.cast(self.formula(b, b.cast(x, float32)), x.dtype)


def _log1p_series(b: Builder, x: Array) -> Array:
    """log(1 + x) = 2 atanh(x / (2 + x)), for x in [-1/2, 1]."""
    ratio = x / (x + 2)
    return ratio * fitted(b, ratio * ratio, lambda t: 2 * math.atanh(math.sqrt(t)) / math.sqrt(t), 0, 1 / 9, 3)


class Log1p(Function):
    evaluate = np.log1p

    def formula(self, b: Builder, x: Array) -> Array:
        size = b.abs(x)
        far = unless_unbounded(b, x, b.log(x + 1))
        return b.select(size < 0.5, b.select(size < 1e-8, x, _log1p_series(b, x)), far)


class Expm1(Function):
    evaluate = np.expm1

    def formula(self, b: Builder, x: Array) -> Array:
        near, power = x * fitted(b, x, lambda t: math.expm1(t) / t, -0.25, 0.26, 4), b.exp(x)
        return unless_unbounded(b, x, b.select(b.abs(x) < 0.25, near, unless_unbounded(b, power, power - 1)))


class Softplus(Function):
    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return np.logaddexp(x, np.zeros((), x.dtype))

    def formula(self, b: Builder, x: Array) -> Array:
        # Free of Select, which would split the work of an accelerator at every activation.
        return b.maximum(b.clamp(x, 0) + _log1p_series(b, b.exp(-b.abs(x))), x)


class Selu(Function):
    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return SELU_SCALE * np.where(x < 0, SELU_ALPHA * np.expm1(x), x)

    def formula(self, b: Builder, x: Array) -> Array:
        negative_scaled = b.emit(LeakyRelu(SELU_ALPHA * SELU_SCALE), b.emit(Elu(), x))
        return -b.emit(LeakyRelu(SELU_SCALE), -negative_scaled)


class Tan(Function):
    evaluate = np.tan

    def formula(self, b: Builder, x: Array) -> Array:
        return b.sin(x) / b.cos(x)


class Atan(Function):
    evaluate = np.arctan

    def formula(self, b: Builder, x: Array) -> Array:
        return b.emit(Atan2(), x, b.full_like(x, 1))


def _other_leg(b: Builder, x: Array) -> Array:
    return b.select(b.abs(x) <= 1, b.sqrt((1 - x) * (1 + x)), math.nan)


class Asin(Function):
    evaluate = np.arcsin

    def formula(self, b: Builder, x: Array) -> Array:
        return b.emit(Atan2(), x, _other_leg(b, x))


class Acos(Function):
    evaluate = np.arccos

    def formula(self, b: Builder, x: Array) -> Array:
        return b.emit(Atan2(), _other_leg(b, x), x)


def _half_exponentials(b: Builder, size: Array, sign: float) -> Array:
    """(exp(size) + sign exp(-size)) / 2, which is finite a little further than exp is."""
    root = b.exp(size * 0.5)
    total = (root * 0.5) * root + (sign * 0.5) / root / root
    return unless_unbounded(b, size, b.select(size > LOG_OF_TWICE_THE_LARGEST, math.inf, total))


class Sinh(Function):
    evaluate = np.sinh

    def formula(self, b: Builder, x: Array) -> Array:
        near = x * b.polynomial(x * x, [1 / math.factorial(power) for power in (1, 3, 5, 7)])
        return b.select(b.abs(x) < 0.5, near, with_sign_of(b, x, _half_exponentials(b, b.abs(x), -1)))


class Cosh(Function):
    evaluate = np.cosh

    def formula(self, b: Builder, x: Array) -> Array:
        return _half_exponentials(b, b.abs(x), 1)


def _area(b: Builder, size: Array, exponential_less_one: Any) -> Array:
    """Both inverse functions approach log(2 x), and get there before x squared overflows."""
    area = b.select(size < 1e4, b.emit(Log1p(), exponential_less_one), b.log(size) + math.log(2))
    return unless_unbounded(b, size, area)


class Asinh(Function):
    evaluate = np.arcsinh

    def formula(self, b: Builder, x: Array) -> Array:
        size, square = b.abs(x), x * x
        return with_sign_of(b, x, _area(b, size, size + square / (1 + b.sqrt(square + 1))))


class Acosh(Function):
    evaluate = np.arccosh

    def formula(self, b: Builder, x: Array) -> Array:
        return b.select(x < 1, math.nan, _area(b, x, (x - 1) + b.sqrt((x - 1) * (x + 1))))


class Atanh(Function):
    evaluate = np.arctanh

    def formula(self, b: Builder, x: Array) -> Array:
        size = b.abs(x)
        inside = 0.5 * b.emit(Log1p(), (size + size) / (1 - size))
        return with_sign_of(b, x, b.select(size < 1, inside, b.select(b.equal(size, 1), math.inf, math.nan)))
