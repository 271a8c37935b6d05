"""Elementwise kernels and activations."""

from __future__ import annotations

import math
from typing import Any

from toco_py.decompositions import decompose
from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ir.op import Op
from toco_py.ops import activations, elementwise
from toco_py.ops.builder import Builder
from toco_py.passes.legalize import once
from toco_py.passes.rank_lowerings import broadcast_groups, broadcast_sizes, in_lower_rank
from toco_py.targets.tflite.subgraph import Subgraph
from toco_py.targets.tflite.table import BOOL, FLOAT, FLOAT_INT32, NUMBERS, NUMBERS_BYTES, Builtin, emits, lowers


def plain(kind: type[Op], code: str, types: Any, table: str = "", max_rank: int | None = None) -> None:
    """A kernel that takes the op's operands as they are."""
    emits(kind, dtypes=types, max_rank=max_rank)(lambda w, op, *inputs: Builtin(code, inputs, table))


# Ranks are the lowest limits among the runtimes that we support; past them, a broadcast aborts the process.
plain(elementwise.Add, "ADD", NUMBERS, "AddOptions", 6)
plain(elementwise.Sub, "SUB", NUMBERS, "SubOptions", 5)
plain(elementwise.Mul, "MUL", NUMBERS, "MulOptions", 6)
plain(elementwise.Div, "DIV", FLOAT_INT32, "DivOptions", 5)
plain(elementwise.FloorDiv, "FLOOR_DIV", FLOAT_INT32, max_rank=4)
plain(elementwise.FloorMod, "FLOOR_MOD", NUMBERS, max_rank=4)
plain(elementwise.Pow, "POW", FLOAT, max_rank=4)
plain(elementwise.SquaredDifference, "SQUARED_DIFFERENCE", FLOAT_INT32, max_rank=4)
plain(elementwise.Equal, "EQUAL", NUMBERS | BOOL | {dtypes.string}, max_rank=4)
plain(elementwise.NotEqual, "NOT_EQUAL", NUMBERS | BOOL | {dtypes.string}, max_rank=4)
plain(elementwise.Less, "LESS", NUMBERS, max_rank=4)
plain(elementwise.LessEqual, "LESS_EQUAL", NUMBERS, max_rank=4)
plain(elementwise.And, "LOGICAL_AND", BOOL, max_rank=4)
plain(elementwise.Or, "LOGICAL_OR", BOOL, max_rank=4)
plain(elementwise.Not, "LOGICAL_NOT", BOOL)
plain(elementwise.Select, "SELECT_V2", NUMBERS_BYTES | BOOL, max_rank=5)
plain(elementwise.Neg, "NEG", NUMBERS)
plain(elementwise.Abs, "ABS", FLOAT_INT32)
plain(elementwise.Sign, "SIGN", FLOAT_INT32)
for name in ("Square", "Floor", "Ceil", "Round", "Sqrt", "Exp", "Sin", "Cos", "Atan2"):
    plain(getattr(elementwise, name), name.upper(), FLOAT)
plain(activations.Tanh, "TANH", FLOAT)
plain(activations.Sigmoid, "LOGISTIC", FLOAT)
plain(activations.Elu, "ELU", FLOAT)
plain(activations.HardSwish, "HARD_SWISH", FLOAT)
plain(activations.PRelu, "PRELU", FLOAT, max_rank=4)
plain(activations.LogSoftmax, "LOG_SOFTMAX", FLOAT)

CLAMPS = {(0.0, math.inf): "RELU", (0.0, 6.0): "RELU6", (-1.0, 1.0): "RELU_N1_TO_1"}


@lowers(elementwise.Mul)
def multiply_in_rank_4(b: Builder, op: Op, x: Array, y: Array) -> Array | None:
    """Above rank 4, TFLite 2.14 broadcasts only floats, and only in a simple way."""
    if max(x.rank, y.rank) <= 4:
        return None
    is_simple = x.dtype == dtypes.float32 and len(broadcast_groups([x, y], op.infer(x, y)[1])) <= 2
    return None if is_simple else in_lower_rank(4)(b, op, x, y)


@lowers(elementwise.Pow)
def multiply_out_power(b: Builder, op: elementwise.Pow, x: Array, y: Array) -> Array | None:
    """The kernel multiplies too, but stops short of infinity, and XNNPACK does not take it."""
    return decompose(b, op, x, y) if x.dtype == dtypes.float32 and type(y.splat) is float and y.splat < 2**31 else None


@lowers(elementwise.Atan2, elementwise.Div, elementwise.FloorDiv, elementwise.FloorMod)
@once
def broadcast_first(b: Builder, op: Op, x: Array, y: Array) -> Array | None:
    """ATAN2 does not broadcast. Integer division fails for a zero even when it has nothing to divide."""
    may_divide_nothing = dtypes.is_integer(x.dtype) and not x.is_static and (not y.constant or y.splat == 0)
    if x.shape == y.shape or not (may_divide_nothing or isinstance(op, elementwise.Atan2)):
        return None
    sizes = broadcast_sizes(b, [x, y], max(x.rank, y.rank))
    return b.emit(op, b.broadcast_to(x, sizes), b.broadcast_to(y, sizes))


@emits(elementwise.Maximum, elementwise.Minimum, dtypes=NUMBERS, max_rank=5)
def extremum(w: Subgraph, op: Op, x: Array, y: Array) -> Builtin:
    """Only a NaN in the second operand reaches the result."""
    return Builtin(type(op).__name__.upper(), [y, x] if y.constant else [x, y])


@emits(activations.Clamp, dtypes=FLOAT, accepts=lambda op, x: (op.low, op.high) in CLAMPS)
def clamp(w: Subgraph, op: activations.Clamp, x: Array) -> Builtin:
    return Builtin(CLAMPS[op.low, op.high], [x])


@emits(activations.LeakyRelu, dtypes=FLOAT)
def leaky_relu(w: Subgraph, op: activations.LeakyRelu, x: Array) -> Builtin:
    return Builtin("LEAKY_RELU", [x], "LeakyReluOptions", alpha=op.alpha)


@emits(activations.Gelu, dtypes=FLOAT)
def gelu(w: Subgraph, op: activations.Gelu, x: Array) -> Builtin:
    return Builtin("GELU", [x], "GeluOptions", approximate=op.approximate)


@emits(activations.Softmax, dtypes=FLOAT, max_rank=6)
def softmax(w: Subgraph, op: activations.Softmax, x: Array) -> Builtin:
    return Builtin("SOFTMAX", [x], "SoftmaxOptions", beta=1.0)


@lowers(activations.Softmax, activations.LogSoftmax)
def softmax_along_last_axis(b: Builder, op: activations.Softmax, x: Array) -> Array | None:
    last = x.rank - 1
    return (
        None
        if op.axis == last
        else b.move_axis(b.emit(op.replace(axis=last), b.move_axis(x, op.axis, last)), last, op.axis)
    )
