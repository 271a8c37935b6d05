"""Formulas whose intermediate values overflow or cancel in float16, in forms that do neither."""

from __future__ import annotations

import itertools
import math

from toco_py.ir.model import Array, Operator
from toco_py.ir.op import Op
from toco_py.ops.builder import Builder
from toco_py.ops.elementwise import Add, Div, Exp, Log, Mul, Neg, Sub
from toco_py.ops.math_functions import Softplus
from toco_py.ops.reductions import Sum
from toco_py.ops.shapes import before_reshaping
from toco_py.passes.rewriter import Rules

MIN_LONG_SUM = 256  # elements; so many pixel values add up to the largest float16

rewrites = Rules()

Term = tuple[int, Array]  # a sign and a value


def _terms(sign: int, y: Array, depth: int) -> list[Term]:
    step = y.made_by((Add, Sub, Neg)) if depth else None
    if step is None:
        return [(sign, y)]
    signs = {Add: (sign, sign), Sub: (sign, -sign), Neg: (-sign,)}[type(step.op)]
    return [term for each, x in zip(signs, step.inputs) for term in _terms(each, x, depth - 1)]


def _factors(term: Term) -> list[tuple[Term, Array]]:
    """Each way to read a term as a signed value times a computed factor."""
    sign, y = term
    product = y.made_by(Mul)
    orders = [product.inputs, product.inputs[::-1]] if product else []
    return [
        ((-sign, negation.inputs[0]) if (negation := x.made_by(Neg)) else (sign, x), factor)
        for x, factor in orders
        if not factor.constant
    ]


@rewrites(Add, Sub)
def subtract_before_scaling(b: Builder, op: Op, left: Array, right: Array) -> Array | None:
    """x * r + (shift - mean * r)  ->  (x - mean) * r + shift, for a normalisation whose r may be huge."""
    terms = _terms(1, left, 2) + _terms(1 if isinstance(op, Add) else -1, right, 2)
    for first, second in itertools.permutations(terms, 2):
        for ((sign, x), factor), ((other_sign, mean), same) in itertools.product(_factors(first), _factors(second)):
            if factor is same and (sign, other_sign) == (1, -1) and mean.static_size() < x.static_size():
                total = (x - mean) * factor
                terms.remove(first)
                terms.remove(second)
                for rest_sign, rest in terms:
                    total = total + rest if rest_sign > 0 else total - rest
                return total
    return None


def _count(total: Operator[Sum]) -> int:
    return math.prod(total.inputs[0].static_shape[axis] for axis in total.op.axes)


def _as_mean(b: Builder, y: Array) -> tuple[Array, int] | None:
    """For a long sum: the mean, which the GPU adds up in float32, and the number of elements."""
    total = before_reshaping(y).made_by(Sum)
    if total is None or not total.inputs[0].is_static or _count(total) < MIN_LONG_SUM:
        return None
    return b.reshape(b.mean(total.inputs[0], total.op.axes, total.op.keep_dims), y.static_shape), _count(total)


@rewrites(Mul, commutative=True)
@rewrites(Div)
def scale_the_mean(b: Builder, op: Op, y: Array, c: Array) -> Array | None:
    """sum(x) * c  ->  mean(x) * (count * c), for a c that makes it smaller."""
    shrinks = c.splat is not None and (abs(c.splat) < 1 if isinstance(op, Mul) else abs(c.splat) > 1)
    found = _as_mean(b, y) if shrinks else None
    return found[0] * b.emit(op, b.constant(found[1], y.dtype), c) if found else None


@rewrites(Div)
def divide_the_means(b: Builder, op: Op, x: Array, y: Array) -> Array | None:
    """sum(x) / sum(weights), as a masked mean has."""
    top, bottom = _as_mean(b, x), _as_mean(b, y)
    return top[0] / bottom[0] * (top[1] / bottom[1]) if top and bottom else None


def _sum_of_exponentials(b: Builder, y: Array) -> tuple[Array, Array, Array] | None:
    """For y = sum(exp(x)): x, its maximum with the axes kept, and the sum of exp(x - maximum) in the shape of y."""
    total = before_reshaping(y).made_by(Sum)
    power = total.inputs[0].made_by(Exp) if total else None
    if total is None or power is None or power.inputs[0].made_by(Sub) or not power.inputs[0].is_static:
        return None
    (x,) = power.inputs
    peak = b.max(x, total.op.axes, keep_dims=True)
    return x, peak, b.reshape(b.emit(total.op, b.exp(x - peak)), y.static_shape)


@rewrites(Div)
def shift_softmax(b: Builder, op: Op, top: Array, bottom: Array) -> Array | None:
    """exp(x) / sum(exp(x)), which overflows from x = 12 on."""
    power = top.made_by(Exp)
    found = _sum_of_exponentials(b, bottom) if power else None
    if (
        not power
        or not found
        or found[0] is not power.inputs[0]
        or b.with_rank(bottom, top.rank).shape != found[1].shape
    ):
        return None
    return b.exp(found[0] - found[1]) / found[2]


@rewrites(Log)
def shift_log_of_exponentials(b: Builder, op: Op, y: Array) -> Array | None:
    """log(sum(exp(x))), and log(exp(x) + 1)."""
    if found := _sum_of_exponentials(b, y):
        return b.log(found[2]) + b.reshape(found[1], y.static_shape)
    total = y.made_by(Add)
    for x, one in [total.inputs, total.inputs[::-1]] if total else []:
        if one.splat == 1 and x.shape == y.shape and (power := x.made_by(Exp)):
            return b.emit(Softplus(), *power.inputs)
    return None
