"""The error function and its complement, with approximations for a target that lacks them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from toco_py.ir.model import Array
from toco_py.ops.elementwise import Unary

if TYPE_CHECKING:
    from toco_py.ops.builder import Builder


class Erf(Unary):
    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return _each(math.erf, x)

    def expand(self, b: Builder, x: Array) -> Array:
        # Near zero, 1 - erfc would lose the small result, so a Taylor series takes over.
        near = b.clamp(x, -0.5, 0.5)
        terms = [2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(6)]
        return b.select(b.abs(x) < 0.5, near * b.polynomial(near * near, terms), 1 - b.emit(Erfc(), x))


class Erfc(Unary):
    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return _each(math.erfc, x)

    def expand(self, b: Builder, x: Array) -> Array:
        z = b.minimum(b.abs(x), 11)
        t = 2 / (2 + z)
        tail = t * b.exp(b.polynomial(t, _ERFC_EXPONENT) - z * z)
        return b.select(x >= 0, tail, 2 - b.select(x < 0, tail, x))


# A Chebyshev fit from Numerical Recipes (erfcc), with a relative error under 1.2e-7 everywhere.
_ERFC_EXPONENT = [-1.26551223, 1.00002368, 0.37409196, 0.09678418, -0.18628806]
_ERFC_EXPONENT += [0.27886807, -1.13520398, 1.48851587, -0.82215223, 0.17087277]


def _each(function: Callable[[float], float], x: np.ndarray) -> np.ndarray:
    return np.fromiter(map(function, x.ravel().tolist()), np.float64, x.size).reshape(x.shape)
