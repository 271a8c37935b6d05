"""Recognising activation functions in the arithmetic that frameworks write them as."""

from __future__ import annotations

import math

import numpy as np

from toco_py.ir import dims, dtypes
from toco_py.ir.model import Array
from toco_py.ir.op import Op
from toco_py.ops.activations import Clamp, Elu, Gelu, HardSwish, LeakyRelu, PRelu, Tanh
from toco_py.ops.builder import Builder
from toco_py.ops.elementwise import (
    Abs,
    Add,
    Div,
    Exp,
    Less,
    LessEqual,
    Maximum,
    Minimum,
    Mul,
    Neg,
    NotEqual,
    Select,
    Sub,
)
from toco_py.ops.math_functions import Erf, Erfc, Expm1, Log1p, Softplus
from toco_py.passes.rewriter import Rules
from toco_py.passes.rules.patterns import is_polynomial, operand_of, scaled, small_value, with_constant

rewrites = Rules()

RELU, RELU6 = Clamp(0.0, math.inf), Clamp(0.0, 6.0)
ROOT_HALF, ROOT_2_OVER_PI = math.sqrt(0.5), math.sqrt(2 / math.pi)


@rewrites(Maximum, Minimum, commutative=True)
def bound_is_clamp(b: Builder, op: Op, x: Array, bound: Array) -> Array | None:
    """Only the bounds that runtimes have activations for."""
    is_low, value = isinstance(op, Maximum), bound.splat
    if x.dtype != dtypes.float32 or value not in ((0, -1) if is_low else (6, 1)) or op.infer(x, bound)[1] != x.shape:
        return None
    return b.clamp(x, low=value) if is_low else b.clamp(x, high=value)


@rewrites(Clamp)
def merge_clamps(b: Builder, op: Clamp, y: Array) -> Array | None:
    inner = y.made_by(Clamp)
    if inner is None:
        return None
    merged = Clamp(*(min(max(bound, op.low), op.high) for bound in (inner.op.low, inner.op.high)))
    if merged == inner.op:
        return y
    return b.emit(merged, inner.inputs[0]) if merged in (op, RELU6, Clamp(-1.0, 1.0)) else None


def _gated(gate: Array, x: Array) -> tuple[Op, float] | None:
    """An activation f and a number k, with x * gate = k * f(x)."""
    producer = gate.made_by((Clamp, Erfc))
    if producer and producer.op == RELU6 and is_polynomial(producer.inputs[0], x, [1, 3]):
        return HardSwish(), 6
    if producer and producer.op == Erfc() and is_polynomial(producer.inputs[0], x, [-ROOT_HALF, 0]):
        return Gelu(False), 2
    shifted = with_constant(gate, Add)
    if shifted is None or shifted[1].splat is None:
        return None
    scale, inner = scaled(shifted[0])
    curve = inner.made_by((Erf, Tanh))
    if curve is None or np.size(scale) != 1 or scale != shifted[1].splat:
        return None
    approximate = isinstance(curve.op, Tanh)
    argument = [0.044715 * ROOT_2_OVER_PI, 0, ROOT_2_OVER_PI, 0] if approximate else [ROOT_HALF, 0]
    return (Gelu(approximate), 2 * shifted[1].splat) if is_polynomial(curve.inputs[0], x, argument) else None


@rewrites(Mul, commutative=True)
def recognise_gelu_and_hard_swish(b: Builder, op: Mul, left: Array, right: Array) -> Array | None:
    if left.constant or right.constant or left.dtype != dtypes.float32:
        return None
    gate_scale, gate = scaled(right)
    for scale, x in ((1.0, left), scaled(left)):
        found = _gated(gate, x)
        if found and x.shape == op.infer(left, right)[1]:
            return b.emit(found[0], x) * np.asarray(scale * gate_scale * found[1], np.float32)
    return None


@rewrites(Maximum, commutative=True)
def recognise_leaky_relu(b: Builder, op: Maximum, x: Array, y: Array) -> Array | None:
    pair = with_constant(y, Mul)
    if pair is None or pair[0] is not x or x.dtype != dtypes.float32 or y.shape != x.shape:
        return None
    alpha = pair[1].splat
    return b.emit(LeakyRelu(alpha), x) if alpha is not None and 0 < alpha < 1 else None


def _times_negative_part(y: Array, x: Array) -> float | None:
    """k, if y = k * min(x, 0)."""
    if (minimum := y.made_by(Minimum)) and {None if each is x else each.splat for each in minimum.inputs} == {None, 0}:
        return 1 if x in minimum.inputs else None
    if (relu := y.made_by(Clamp)) and relu.op == RELU and (negation := relu.inputs[0].made_by(Neg)):
        return -1 if negation.inputs[0] is x else None
    if (sub := y.made_by(Sub)) and sub.inputs[0] is x and (magnitude := sub.inputs[1].made_by(Abs)):
        return 2 if magnitude.inputs[0] is x else None
    return None


@rewrites(Add, commutative=True)
@rewrites(Sub)
def recognise_prelu(b: Builder, op: Op, positive: Array, negative: Array) -> Array | None:
    relu = positive.made_by(Clamp)
    if relu is None or relu.op != RELU or negative.constant:
        return None
    x = relu.inputs[0]
    scale, part = scaled(negative)
    factor = _times_negative_part(part, x)
    if factor is None or x.dtype != dtypes.float32 or dims.broadcast(x.shape, negative.shape) != x.shape:
        return None
    return _with_negative_slope(b, x, np.asarray(scale * factor * (-1 if isinstance(op, Sub) else 1), np.float32))


def _with_negative_slope(b: Builder, x: Array, slope: np.ndarray) -> Array:
    if slope.size == 1:
        return b.emit(LeakyRelu(slope.item()), x)
    return b.emit(PRelu(), x, b.constant(slope.ravel() if slope.size == slope.shape[-1] else slope))


@rewrites(Select)
def recognise_rectifier(b: Builder, op: Select, condition: Array, x: Array, negative: Array) -> Array | None:
    """select(x > 0, x, ...) with a multiple of x, or with expm1(x)."""
    test = condition.made_by((Less, LessEqual))
    if test is None or test.inputs[1] is not x or test.inputs[0].splat != 0 or x.dtype != dtypes.float32:
        return None
    if op.infer(condition, x, negative) != x.type:
        return None
    if slope := with_constant(negative, Mul):
        value = small_value(slope[1]) if slope[0] is x else None
        return _with_negative_slope(b, x, value) if value is not None and value.all() else None
    exponent = operand_of(negative, Expm1)
    guard = exponent.made_by(Select) if exponent else None  # keeps the unused branch from overflowing
    is_elu = exponent is x or (guard and guard.inputs[0] is condition and guard.inputs[2] is x)
    return b.emit(Elu(), x) if is_elu else None


@rewrites(Select)
def recognise_softplus(b: Builder, op: Select, is_nan: Array, x: Array, y: Array) -> Array | None:
    """logaddexp(x, 0). Its test for NaN would make every operator before it keep NaN."""
    test, total = is_nan.made_by(NotEqual), y.made_by(Add)
    if not test or not total or any(each is not x for each in test.inputs) or y.type != x.type:
        return None
    relu, tail = total.inputs[0].made_by(Clamp), operand_of(total.inputs[1], Log1p, Exp, Neg, Abs)
    return b.emit(Softplus(), x) if relu and relu.op == RELU and relu.inputs[0] is x and tail is x else None


@rewrites(Div)
def recognise_sigmoid(b: Builder, op: Div, one: Array, y: Array) -> Array | None:
    """1 / (1 + exp(-x))"""
    total = with_constant(y, Add) if one.splat == 1 and y.dtype == dtypes.float32 else None
    x = operand_of(total[0], Exp, Neg) if total and total[1].splat == 1 else None
    return b.sigmoid(x) if x and op.infer(one, y) == x.type else None
