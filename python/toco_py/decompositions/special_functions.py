"""Special functions of float32 arrays, from polynomials that are fitted when they are needed."""

from __future__ import annotations

import math

import numpy as np

from toco_py.decompositions import decomposes
from toco_py.decompositions.math_functions import chebyshev_fit, in_float32, keep_inf_and_nan, with_sign_of
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.math_functions import Lgamma

LARGEST_FINITE_LGAMMA = 4.085e36


def _log_gamma_of_positive(b: Builder, x: Array) -> Array:
    """Below 8, the zeros at 1 and 2 are factored out so that results near them keep their digits."""

    def without_zeros(logarithm: float) -> float:
        z = math.exp(logarithm)
        return math.lgamma(z) / ((z - 1) * (z - 2))

    is_small, logarithm = x < 1, b.log(x)
    rest = chebyshev_fit(b, b.select(is_small, b.log(x + 1), logarithm), without_zeros, 0, math.log(8), 9)
    near = (x - 1) * b.select(is_small, x, x - 2) * rest - b.select(is_small, logarithm, 0)
    series = b.polynomial(1 / (x * x), [1 / 12, -1 / 360]) / x
    return b.select(x < 8, near, (x - 0.5) * (logarithm - 1) + (series + (math.log(2 * math.pi) - 1) / 2))


def _sin_pi(b: Builder, x: Array) -> Array:
    """sin(pi x) for x in [-1/2, 1/2]."""
    return x * chebyshev_fit(b, x * x, lambda t: math.sin(math.pi * math.sqrt(t)) / math.sqrt(t), 0, 0.25, 4)


def _is_pole(b: Builder, x: Array) -> Array:
    return (x <= 0) & b.equal(x, b.floor(x))


@decomposes(Lgamma)
@in_float32
def lgamma(b: Builder, op: Lgamma, x: Array) -> Array:
    size = b.abs(x)
    positive = _log_gamma_of_positive(b, size)
    reflected = math.log(math.pi) - b.log(_sin_pi(b, b.abs(x - b.round(x)))) - b.log(size) - positive
    finite = keep_inf_and_nan(b, x, b.select(x < 0, reflected, positive))
    return b.select(_is_pole(b, x) | (x > LARGEST_FINITE_LGAMMA), math.inf, finite)


def digamma(b: Builder, x: Array) -> Array:
    z = b.select(x < 0, 1 - x, x)
    far = z + 5
    series = b.log(far) - b.polynomial(1 / far, [1 / 2, 1 / 12, 0, -1 / 120, 0, 1 / 252]) / far
    positive = series - b.sum(1 / (b.expand_dims(z, -1) + np.arange(5)), [-1])
    fraction = x - b.round(x)
    cotangent = _sin_pi(b, 0.5 - b.abs(fraction)) / _sin_pi(b, fraction)
    finite = keep_inf_and_nan(b, x, b.select(x < 0, positive - math.pi * cotangent, positive))
    return b.select(_is_pole(b, x), b.select(x < 0, math.nan, -math.inf), finite)


def _normal_quantile(b: Builder, centred: Array, tails: Array, scale: float) -> Array:
    """`scale` times the quantile at (1 + centred) / 2, given tails = 1 - centred ** 2 to full relative accuracy."""
    import statistics

    def ratio(depth: float) -> float:
        size = math.sqrt(-math.expm1(-depth))
        return -scale * statistics.NormalDist().inv_cdf(math.exp(-depth) / (2 + 2 * size)) / size

    depth = -b.log(tails)
    far = b.sqrt(depth) * chebyshev_fit(
        b, b.log(depth), lambda t: ratio(math.exp(t)) / math.exp(t / 2), math.log(5), 4.7, 10
    )
    inside = centred * b.select(depth < 5, chebyshev_fit(b, depth, ratio, 0, 5, 9), far)
    edge = with_sign_of(b, centred, b.select(b.equal(tails, 0), math.inf, math.nan))
    return b.select(tails > 0, inside, edge)


def erfinv(b: Builder, x: Array) -> Array:
    return _normal_quantile(b, x, (1 - x) * (1 + x), math.sqrt(0.5))


def ndtri(b: Builder, p: Array) -> Array:
    return _normal_quantile(b, 2 * p - 1, 4 * p * (1 - p), 1)


def scaled_bessel_i(b: Builder, x: Array, order: int) -> Array:
    """exp(-|x|) I(x), for order 0 or 1."""
    angles = (np.arange(1024) + 0.5) * math.pi / 1024

    def levelled(t: float) -> float:
        size = 4 / t - 4
        value = np.mean(np.exp(size * (np.cos(angles) - 1)) * np.cos(order * angles))
        return float(value) * math.sqrt(size + 4) * ((size + 4) / size) ** order

    shifted = b.abs(x) + 4
    value = chebyshev_fit(b, 4 / shifted, levelled, 0, 1, 17) / b.sqrt(shifted)
    return b.select(b.equal(b.abs(x), math.inf), 0, value * (x / shifted) if order else value)


def bessel_i(b: Builder, x: Array, order: int) -> Array:
    growth = b.exp(b.abs(x))
    scaled = scaled_bessel_i(b, x, order)
    overflow = b.select(b.abs(scaled) > 0, with_sign_of(b, scaled, growth), math.nan)
    return b.select(growth < math.inf, scaled * growth, overflow)
