"""Elementary and special functions, which most targets lack."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from toco_py.ops.elementwise import Unary

SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805


class Erf(Unary):
    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return _each(math.erf, x)


class Erfc(Unary):
    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return _each(math.erfc, x)


def _each(function: Callable[[float], float], x: np.ndarray) -> np.ndarray:
    return np.fromiter(map(function, x.ravel().tolist()), np.float64, x.size).reshape(x.shape)


class Log1p(Unary):
    evaluate = np.log1p


class Expm1(Unary):
    evaluate = np.expm1


class Softplus(Unary):
    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(np.logaddexp(x, np.zeros((), x.dtype)))


class Selu(Unary):
    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return SELU_SCALE * np.where(x < 0, SELU_ALPHA * np.expm1(x), x)


class Tan(Unary):
    evaluate = np.tan


class Atan(Unary):
    evaluate = np.arctan


class Asin(Unary):
    evaluate = np.arcsin


class Acos(Unary):
    evaluate = np.arccos


class Sinh(Unary):
    evaluate = np.sinh


class Cosh(Unary):
    evaluate = np.cosh


class Asinh(Unary):
    evaluate = np.arcsinh


class Acosh(Unary):
    evaluate = np.arccosh


class Atanh(Unary):
    evaluate = np.arctanh


class Lgamma(Unary):
    def evaluate(self, x: np.ndarray) -> np.ndarray:
        def one(value: float) -> float:
            return math.inf if value > 1e305 or (value <= 0 and value == np.floor(value)) else math.lgamma(value)

        return np.array([one(value) for value in x.ravel().tolist()]).reshape(x.shape)
