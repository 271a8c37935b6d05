"""Elementwise kernels and activations."""

from __future__ import annotations

import math
from typing import Any

from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ops import activations, elementwise
from toco_py.ops.base import Op
from toco_py.ops.builder import Builder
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
plain(elementwise.Pow, "POW", FLOAT_INT32, max_rank=4)
plain(elementwise.SquaredDifference, "SQUARED_DIFFERENCE", FLOAT_INT32, max_rank=4)
plain(elementwise.Maximum, "MAXIMUM", NUMBERS, max_rank=5)
plain(elementwise.Minimum, "MINIMUM", NUMBERS, max_rank=5)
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
for name in ("Square", "Floor", "Ceil", "Round", "Sqrt", "Rsqrt", "Exp", "Log", "Sin", "Cos", "Atan2"):
    plain(getattr(elementwise, name), name.upper(), FLOAT)
plain(activations.Tanh, "TANH", FLOAT)
plain(activations.Sigmoid, "LOGISTIC", FLOAT)
plain(activations.Elu, "ELU", FLOAT)
plain(activations.HardSwish, "HARD_SWISH", FLOAT)
plain(activations.PRelu, "PRELU", FLOAT, max_rank=4)
plain(activations.LogSoftmax, "LOG_SOFTMAX", FLOAT)

CLAMPS = {(0.0, math.inf): "RELU", (0.0, 6.0): "RELU6", (-1.0, 1.0): "RELU_N1_TO_1"}


@emits(activations.Clamp, dtypes=FLOAT, accepts=lambda op, x: (op.low, op.high) in CLAMPS)
def clamp(w: Subgraph, op: activations.Clamp, x: Array) -> Builtin:
    return Builtin(CLAMPS[op.low, op.high], [x])


@emits(activations.LeakyRelu, dtypes=FLOAT)
def leaky_relu(w: Subgraph, op: activations.LeakyRelu, x: Array) -> Builtin:
    return Builtin("LEAKY_RELU", [x], "LeakyReluOptions", alpha=op.alpha)


@emits(activations.Gelu, dtypes=FLOAT)
def gelu(w: Subgraph, op: activations.Gelu, x: Array) -> Builtin:
    return Builtin("GELU", [x], "GeluOptions", approximate=op.approximate)


@emits(activations.Softmax, dtypes=FLOAT)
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


@emits(elementwise.Cast, accepts=lambda op, x: dtypes.string not in (x.dtype, op.dtype))
def cast(w: Subgraph, op: elementwise.Cast, x: Array) -> Builtin:
    return Builtin("CAST", [x])
