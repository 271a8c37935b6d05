"""Every op on complex arrays becomes ops on their parts.

Each result is joined again, and the next op takes it apart for free, so only the ends of a graph stay complex.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ops import activations, elementary, elementwise, indexing, linear, reductions, segments, shapes
from toco_py.ops.base import Op
from toco_py.ops.builder import Builder
from toco_py.ops.complex_numbers import Pair, is_complex, part_dtype
from toco_py.passes.rules import rewrites

LINEAR = (elementwise.Add, elementwise.Sub, elementwise.Neg, reductions.Sum, reductions.Mean, reductions.Cumsum)
LINEAR_AT_INDICES = (indexing.ScatterNd, segments.SegmentSum)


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
    at_zero = Pair(b.cast(_equal(b, y, 0), x.real.dtype), b.constant(0, x.real.dtype))
    return _choose(b, _equal(b, x, 0), at_zero, _exp(b, y * _log(b, x)))


def _sqrt(b: Builder, z: Pair) -> Pair:
    larger = b.sqrt(z.magnitude(b) * 0.5 + b.abs(z.real) * 0.5)
    smaller = b.select(b.equal(larger, 0), 0, z.imag / larger * 0.5)
    return _choose(
        b, z.real < 0, Pair(b.abs(smaller), elementary.with_sign_of(b, z.imag, larger)), Pair(larger, smaller)
    )


def _sinh(b: Builder, z: Pair) -> Pair:
    return Pair(b.emit(elementary.Sinh(), z.real) * b.cos(z.imag), b.emit(elementary.Cosh(), z.real) * b.sin(z.imag))


def _cosh(b: Builder, z: Pair) -> Pair:
    return Pair(b.emit(elementary.Cosh(), z.real) * b.cos(z.imag), b.emit(elementary.Sinh(), z.real) * b.sin(z.imag))


def _tanh(b: Builder, z: Pair) -> Pair:
    real, cos, sin = b.tanh(z.real), b.cos(z.imag), b.sin(z.imag)
    return _divide(b, Pair(real * cos, sin), Pair(cos, real * sin))


def _circular(hyperbolic: Callable[[Builder, Pair], Pair]) -> Callable[[Builder, Pair], Pair]:
    """sin from sinh, and tan from tanh."""
    return lambda b, z: (lambda w: Pair(w.imag, w.real))(hyperbolic(b, Pair(z.imag, z.real)))


def _equal(b: Builder, x: Pair, y: Pair | int) -> Array:
    return b.equal(x.real, y.real) & b.equal(x.imag, y.imag)


FORMULAS: dict[type[Op], Callable[..., Pair | Array]] = {
    elementwise.Mul: lambda b, x, y: x * y,
    elementwise.Div: _divide,
    elementwise.Square: lambda b, z: z * z,
    elementwise.SquaredDifference: lambda b, x, y: (x - y) * (x - y).conjugate(),
    elementwise.Sign: lambda b, z: z.map(b.div, b.select(_equal(b, z, 0), 1, z.magnitude(b))),
    elementwise.Equal: _equal,
    elementwise.NotEqual: lambda b, x, y: ~_equal(b, x, y),
    elementwise.Exp: _exp,
    elementwise.Log: _log,
    elementwise.Pow: _power,
    elementwise.Sqrt: _sqrt,
    elementwise.Rsqrt: lambda b, z: _divide(b, _one(b, z), _sqrt(b, z)),
    elementwise.Sin: _circular(_sinh),
    elementwise.Cos: lambda b, z: _cosh(b, Pair(-z.imag, z.real)),
    elementary.Tan: _circular(_tanh),
    elementary.Sinh: _sinh,
    elementary.Cosh: _cosh,
    activations.Tanh: _tanh,
    activations.Sigmoid: lambda b, z: _divide(b, _one(b, z), _one(b, z) + _exp(b, z.map(b.neg))),
}


@rewrites(Op)
def compute_with_parts(b: Builder, op: Op, *inputs: Array) -> Array | None:
    for x in inputs:
        if x.dtype.kind == "c":
            break
    else:
        return None
    operands: list[Any] = [Pair.of(b, x) if is_complex(x) else x for x in inputs] if _has_formula(op) else []
    result = _result(b, op, operands) if operands else None
    return result.joined(b) if isinstance(result, Pair) else result


def _has_formula(op: Op) -> bool:
    kinds = (*LINEAR, *LINEAR_AT_INDICES, linear.MatMul, reductions.Prod, shapes.Shape, indexing.Where)
    return bool(op.moves) or type(op) in FORMULAS or isinstance(op, kinds)


def _result(b: Builder, op: Op, operands: list[Any]) -> Pair | Array:
    if type(op) in FORMULAS:
        return FORMULAS[type(op)](b, *operands)
    z = operands[0]
    if isinstance(op, linear.MatMul):
        return z.product(operands[1], lambda x, y: b.emit(op, x, y))
    if isinstance(op, reductions.Prod):
        return Pair.on_circle(b, b.sum(z.angle(b), op.axes, op.keep_dims)).map(b.mul, b.emit(op, z.magnitude(b)))
    if isinstance(op, shapes.Shape):
        return b.shape(z.real)
    if isinstance(op, indexing.Where):
        return b.where(~_equal(b, z, 0))
    return Pair(*(b.emit(op, *[getattr(x, part, x) for x in operands]) for part in ("real", "imag")))


@rewrites(elementwise.Cast)
def cast_parts(b: Builder, op: elementwise.Cast, x: Array) -> Array | None:
    if op.dtype.kind == "c" and is_complex(x):
        return Pair.of(b, x).map(b.cast, part_dtype(op.dtype)).joined(b)
    if op.dtype.kind == "c":
        real = b.cast(x, part_dtype(op.dtype))
        return Pair(real, b.full_like(real, 0)).joined(b)
    if is_complex(x):
        return ~_equal(b, Pair.of(b, x), 0) if op.dtype == dtypes.bool_ else b.cast(Pair.of(b, x).real, op.dtype)
    return None
