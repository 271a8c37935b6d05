"""Looking through arithmetic with constants, whatever order a framework wrote it in."""

from __future__ import annotations

import numpy as np

from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ir.op import Op
from toco_py.ops.elementwise import Add, Div, Mul, Neg, Pow, Square, Sub

MAX_SEARCH_DEPTH = 6
MAX_ELEMENTS = 1 << 16
# Merging constants past this size could overflow, or undo a deliberate loss of precision such as (x + 2**23) - 2**23.
MAX_MAGNITUDE = 2.0**20


def small_value(x: Array) -> np.ndarray | None:
    """The value of a float32 constant that is cheap to read, finite and of moderate size."""
    if x.constant is None or x.dtype != dtypes.float32 or not 0 < x.static_size() <= MAX_ELEMENTS:
        return None
    value = x.value
    return value if np.maximum.reduce(np.abs(value), None) <= MAX_MAGNITUDE else None


def with_constant(y: Array, kind: type[Add] | type[Mul]) -> tuple[Array, Array] | None:
    """For y = x + c or x * c, in either order: x and c."""
    producer = y.made_by(kind)
    if producer is None:
        return None
    x, c = producer.inputs
    return (x, c) if c.constant else (c, x) if x.constant else None


def operand_of(y: Array, *kinds: type[Op]) -> Array | None:
    """x, if y = f(g(...(x))) for ops of these kinds, the outermost first."""
    for kind in kinds:
        producer = y.made_by(kind)
        if producer is None:
            return None
        y = producer.inputs[0]
    return y


def scaled(y: Array) -> tuple[float | np.ndarray, Array]:
    """A constant k and an array x, with y = k * x."""
    k: float | np.ndarray = 1.0
    for _ in range(MAX_SEARCH_DEPTH):
        if negation := y.made_by(Neg):
            k, y = -k, negation.inputs[0]
        elif (pair := with_constant(y, Mul)) and (factor := small_value(pair[1])) is not None:
            k, y = k * factor.astype(np.float64), pair[0]
        elif (
            (division := y.made_by(Div)) and (divisor := small_value(division.inputs[1])) is not None and divisor.all()
        ):
            k, y = k / divisor.astype(np.float64), division.inputs[0]
        else:
            break
    return k, y


def polynomial(y: Array, x: Array, depth: int = MAX_SEARCH_DEPTH) -> np.ndarray | None:
    """The coefficients, highest power first, if y is a polynomial in x with scalar coefficients."""
    if y is x:
        return np.array([1.0, 0.0])
    if y.constant:
        return None if y.splat is None else np.array([y.splat])
    producer = y.made_by((Add, Sub, Mul, Div, Neg, Square, Pow))
    if producer is None or depth == 0:
        return None
    terms = []
    for operand in producer.inputs:
        if (term := polynomial(operand, x, depth - 1)) is None:
            return None
        terms.append(term)
    p, q, kind = terms[0], terms[-1], type(producer.op)
    if kind in (Div, Pow):
        if len(q) > 1 or (q[0] == 0 if kind is Div else q[0] != 3):
            return None
        return p / q if kind is Div else np.convolve(np.convolve(p, p), p)
    if kind in (Add, Sub):
        return np.polyadd(p, q if kind is Add else -q)
    return -p if kind is Neg else np.convolve(p, q)


def is_polynomial(y: Array, x: Array, coefficients: list[float]) -> bool:
    """Whether y is that polynomial in x, to the precision of float32 constants."""
    found = polynomial(y, x)
    if found is None or len(found) != len(coefficients):
        return False
    return all(abs(got - want) <= 1e-6 * abs(want) for got, want in zip(found.tolist(), coefficients))
