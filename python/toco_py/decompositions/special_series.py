"""Special functions of several float32 arrays of one shape, which a loop sums until every element has converged."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from toco_py.decompositions.special_functions import digamma
from toco_py.ir import dtypes
from toco_py.ir.model import Array, Operand
from toco_py.ops.builder import Builder
from toco_py.ops.control import while_loop
from toco_py.ops.math_functions import Lgamma, Log1p

EPSILON = 2.0**-23
MAX_TERMS = 2000
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)


def _until_converged(b: Builder, step: Callable[..., Sequence[Array]], active: Array, *state: Array) -> Sequence[Array]:
    """`step(n, *state)`, for n = 1, 2..., gives the elements that must go on, then the new state."""

    def body(n: Array, active: Array, *old: Array) -> list[Array]:
        unconverged, *new = step(n, *old)
        return [n + 1, active & unconverged, *(b.select(active, x, y) for x, y in zip(new, old))]

    initial = [b.constant(1, dtypes.float32), active, *state]
    shapes = [x.shape for x in initial]
    return while_loop(b, lambda n, active, *_: b.any(active) & (n <= MAX_TERMS), body, initial, shapes)[2:]


def _continued_fraction(
    b: Builder, active: Array, first: Array, terms: Callable[[Array], Sequence[tuple[Array, Operand]]]
) -> Array:
    """first + a1 / (b1 + a2 / (b2 + ...)) by Lentz's method. `terms(n)` gives the next few (a, b)."""

    def nonzero(x: Array) -> Array:
        return b.select(b.abs(x) < 1e-30, 1e-30, x)

    def step(n: Array, value: Array, upper: Array, lower: Array) -> list[Array]:
        for numerator, denominator in terms(n):
            upper, lower = nonzero(denominator + numerator / upper), 1 / nonzero(denominator + numerator * lower)
            value = value * (upper * lower)
        return [b.abs(upper * lower - 1) > EPSILON, value, upper, lower]

    return _until_converged(b, step, active, nonzero(first), nonzero(first), b.full_like(first, 0))[0]


def _incomplete_gammas(b: Builder, a: Array, x: Array) -> list[Array]:
    """The lower and the upper regularised function. The smaller is computed, and the other is its complement."""
    is_valid, is_upper = (a > 0) & (x >= 0), (x > 0.25) & (x > a)

    def step(n: Array, total: Array, term: Array) -> list[Array]:
        term = term * x / (a + n)
        return [term > total * EPSILON, total + term, term]

    series = _until_converged(b, step, is_valid & ~is_upper, b.full_like(x, 1), b.full_like(x, 1))[0] / a
    fraction = _continued_fraction(b, is_valid & is_upper, x + 1 - a, lambda n: [(n * (a - n), x + 1 - a + 2 * n)])
    factor = b.exp(a * b.log(x) - x - b.emit(Lgamma(), a))
    smaller = b.select((x > 0) & (b.maximum(a, x) < math.inf), factor * b.select(is_upper, 1 / fraction, series), 0)
    smaller = b.select(is_valid, smaller, math.nan)
    return [b.select(is_upper, 1 - smaller, smaller), b.select(is_upper, smaller, 1 - smaller)]


def igamma(b: Builder, a: Array, x: Array) -> Array:
    return b.select(b.equal(x, 0), 0, _incomplete_gammas(b, a, x)[0])


def igammac(b: Builder, a: Array, x: Array) -> Array:
    return _incomplete_gammas(b, a, x)[1]


def betainc(b: Builder, p: Array, q: Array, x: Array) -> Array:
    is_valid = (p >= 0) & (q >= 0) & (p + q > 0) & (x >= 0) & (x <= 1)
    is_mirrored = b.equal(p, 0) | ((q > 0) & (x > (p + 1) / (p + q + 2)))
    p, q, x = b.select(is_mirrored, q, p), b.select(is_mirrored, p, q), b.select(is_mirrored, 1 - x, x)

    def terms(n: Array) -> list[tuple[Array, int]]:
        odd = -(p + (n - 1)) * (p + q + (n - 1)) * x / ((p + (2 * n - 2)) * (p + (2 * n - 1)))
        return [(odd, 1), (n * (q - n) * x / ((p + (2 * n - 1)) * (p + 2 * n)), 1)]

    log_beta = b.emit(Lgamma(), p) + b.emit(Lgamma(), q) - b.emit(Lgamma(), p + q)
    factor = b.exp(p * b.log(x) + q * b.emit(Log1p(), -x) - log_beta) / p
    smaller = b.select((x > 0) & (q > 0), factor / _continued_fraction(b, is_valid, b.full_like(x, 1), terms), 0)
    return b.select(is_valid, b.select(is_mirrored, 1 - smaller, smaller), math.nan)


def zeta(b: Builder, s: Array, q: Array) -> Array:
    """Hurwitz's: the terms are added until q is 12, and Euler and Maclaurin's formula gives the rest."""
    is_pole, is_whole = (q <= 0) & b.equal(q, b.floor(q)), b.equal(s, b.floor(s))
    is_valid = (s > 1) & ~is_pole & ((q > 0) | is_whole)

    def body(q: Array, total: Array) -> list[Array]:
        return [b.select(q < 12, q + 1, q), b.select(q < 12, total + b.pow(q, -s), total)]

    initial = [b.select(is_valid, q, 12), b.full_like(q, 0)]
    q, total = while_loop(b, lambda q, total: b.any(q < 12), body, initial, [x.shape for x in initial])
    term = b.pow(q, -s)
    total += b.pow(q, 1 - s) / (s - 1) + term * 0.5
    term = term * s / q
    for k, number in enumerate(BERNOULLI, 1):
        total += term * (number / math.factorial(2 * k))
        term = term * (s + (2 * k - 1)) / q * (s + 2 * k) / q
    is_infinite = b.equal(s, 1) | ((s > 1) & is_pole & b.equal(s * 0.5, b.floor(s * 0.5)))
    return b.select(is_valid, total, b.select(is_infinite, math.inf, math.nan))


def polygamma(b: Builder, order: Array, x: Array) -> Array:
    sign = 1 - 4 * (order * 0.5 - b.floor(order * 0.5))
    higher = -sign * b.exp(b.emit(Lgamma(), order + 1)) * zeta(b, order + 1, x)
    is_valid = (order >= 0) & b.equal(order, b.floor(order))
    return b.select(is_valid, b.select(b.equal(order, 0), digamma(b, x), higher), math.nan)
