"""Elementwise functions of complex numbers, in terms of their parts."""

from __future__ import annotations

from collections.abc import Callable

from toco_py.decompositions.complex_numbers import Pair, equal
from toco_py.decompositions.math_functions import with_sign_of
from toco_py.ir.model import Array
from toco_py.ir.op import Op
from toco_py.ops import activations, elementwise, math_functions
from toco_py.ops.builder import Builder


def _choose(b: Builder, condition: Array, x: Pair, y: Pair) -> Pair:
    return Pair(b.select(condition, x.real, y.real), b.select(condition, x.imag, y.imag))


def _one(b: Builder, like: Pair) -> Pair:
    return Pair(b.constant(1, like.real.dtype), b.constant(0, like.real.dtype))


def _divide(b: Builder, x: Pair, y: Pair) -> Pair:
    if y.imag.splat == 0:
        return x.map(b.div, y.real)
    unit, scale = y.scaled_down(b)
    return (x * unit.conjugate().map(b.div, unit.squared_magnitude())).map(b.div, scale)


def _exp(b: Builder, z: Pair) -> Pair:
    return Pair.on_circle(b, z.imag).map(b.mul, b.exp(z.real))


def _log(b: Builder, z: Pair) -> Pair:
    return Pair(b.log(z.magnitude(b)), z.angle(b))


def _power(b: Builder, x: Pair, y: Pair) -> Pair:
    at_zero = Pair(b.cast(equal(b, y, 0), x.real.dtype), b.constant(0, x.real.dtype))
    return _choose(b, equal(b, x, 0), at_zero, _exp(b, y * _log(b, x)))


def _sqrt(b: Builder, z: Pair) -> Pair:
    larger = b.sqrt(z.magnitude(b) * 0.5 + b.abs(z.real) * 0.5)
    smaller = b.select(b.equal(larger, 0), 0, z.imag / larger * 0.5)
    return _choose(b, z.real < 0, Pair(b.abs(smaller), with_sign_of(b, z.imag, larger)), Pair(larger, smaller))


def _sinh(b: Builder, z: Pair) -> Pair:
    return Pair(
        b.emit(math_functions.Sinh(), z.real) * b.cos(z.imag), b.emit(math_functions.Cosh(), z.real) * b.sin(z.imag)
    )


def _cosh(b: Builder, z: Pair) -> Pair:
    return Pair(
        b.emit(math_functions.Cosh(), z.real) * b.cos(z.imag), b.emit(math_functions.Sinh(), z.real) * b.sin(z.imag)
    )


def _tanh(b: Builder, z: Pair) -> Pair:
    real, cos, sin = b.tanh(z.real), b.cos(z.imag), b.sin(z.imag)
    return _divide(b, Pair(real * cos, sin), Pair(cos, real * sin))


def _log1p(b: Builder, z: Pair) -> Pair:
    shifted = z + _one(b, z)
    near = 0.5 * b.emit(math_functions.Log1p(), z.real * (z.real + 2) + z.imag * z.imag)
    return Pair(b.select(z.squared_magnitude() < 0.25, near, _log(b, shifted).real), shifted.angle(b))


def _expm1(b: Builder, z: Pair) -> Pair:
    real = b.emit(math_functions.Expm1(), z.real) * b.cos(z.imag) - 2 * b.square(b.sin(z.imag * 0.5))
    return Pair(real, _exp(b, z).imag)


def _circular(hyperbolic: Callable[[Builder, Pair], Pair]) -> Callable[[Builder, Pair], Pair]:
    """sin from sinh, and tan from tanh."""
    return lambda b, z: (lambda w: Pair(w.imag, w.real))(hyperbolic(b, Pair(z.imag, z.real)))


FORMULAS: dict[type[Op], Callable[..., Pair | Array]] = {
    elementwise.Mul: lambda b, x, y: x * y,
    elementwise.Div: _divide,
    elementwise.Square: lambda b, z: z * z,
    elementwise.SquaredDifference: lambda b, x, y: (x - y) * (x - y).conjugate(),
    elementwise.Sign: lambda b, z: z.map(b.div, b.select(equal(b, z, 0), 1, z.magnitude(b))),
    elementwise.Equal: equal,
    elementwise.NotEqual: lambda b, x, y: ~equal(b, x, y),
    elementwise.Exp: _exp,
    elementwise.Log: _log,
    math_functions.Log1p: _log1p,
    math_functions.Expm1: _expm1,
    elementwise.Pow: _power,
    elementwise.Sqrt: _sqrt,
    elementwise.Rsqrt: lambda b, z: _divide(b, _one(b, z), _sqrt(b, z)),
    elementwise.Sin: _circular(_sinh),
    elementwise.Cos: lambda b, z: _cosh(b, Pair(-z.imag, z.real)),
    math_functions.Tan: _circular(_tanh),
    math_functions.Sinh: _sinh,
    math_functions.Cosh: _cosh,
    activations.Tanh: _tanh,
    activations.Sigmoid: lambda b, z: _divide(b, _one(b, z), _one(b, z) + _exp(b, z.map(b.neg))),
}
