"""Dropout that keeps everything draws no random numbers."""

from __future__ import annotations

from toco_py.ir import dims, dtypes
from toco_py.ir.model import Array
from toco_py.ir.op import Op
from toco_py.ops import elementwise, shapes, state
from toco_py.ops.builder import Builder
from toco_py.passes.rewriter import Rules

rewrites = Rules()


def _shaped_like_random(b: Builder, uniform: Array, value: Array) -> Array | None:
    draw = uniform.made_by(state.RandomUniform)
    return b.broadcast_to(value, draw.inputs[0]) if draw and value.rank == 0 else None


@rewrites(elementwise.Floor)
def keep_rate_of_one(b: Builder, op: Op, x: Array) -> Array | None:
    """floor(1 + uniform) is 1."""
    if total := x.made_by(elementwise.Add):
        for keep, uniform in (total.inputs, total.inputs[::-1]):
            if keep.splat == 1:
                return _shaped_like_random(b, uniform, keep)
    return None


@rewrites(elementwise.LessEqual)
def drop_rate_of_zero(b: Builder, op: Op, rate: Array, uniform: Array) -> Array | None:
    """uniform >= 0 is true."""
    return (
        _shaped_like_random(b, uniform, b.constant(True, dtypes.bool_)) if rate.rank == 0 and rate.splat == 0 else None
    )


def _fill_value(x: Array) -> Array | None:
    """The scalar constant that x repeats."""
    spread = x.made_by(shapes.BroadcastTo)
    return spread.inputs[0] if spread and spread.inputs[0].constant and spread.inputs[0].rank == 0 else None


@rewrites(elementwise.Cast)
def cast_before_filling(b: Builder, op: Op, mask: Array) -> Array | None:
    fill = _fill_value(mask)
    return None if fill is None else b.broadcast_to(b.emit(op, fill), b.shape(mask))


@rewrites(elementwise.Mul, commutative=True)
def multiply_by_fill(b: Builder, op: Op, x: Array, mask: Array) -> Array | None:
    fill = _fill_value(mask)
    return x * fill if fill is not None and dims.broadcast(x.shape, mask.shape) == x.shape else None


@rewrites(elementwise.Select)
def keep_everything(b: Builder, op: Op, mask: Array, x: Array, otherwise: Array) -> Array | None:
    fill = _fill_value(mask)
    return x if fill is not None and fill.splat and op.infer(mask, x, otherwise)[1] == x.shape else None
