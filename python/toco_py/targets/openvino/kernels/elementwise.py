"""Elementwise kernels."""

from __future__ import annotations

from typing import Any

from toco_py.ir.model import Array
from toco_py.ir.op import Op
from toco_py.ops import elementwise
from toco_py.ops.builder import Builder
from toco_py.ops.math_functions import Erf
from toco_py.targets.openvino.network import Network
from toco_py.targets.openvino.table import (
    BOOL,
    FLOAT,
    MAX_ELEMENTWISE_RANK,
    MOVABLE,
    NUMBERS,
    Layer,
    emits,
    lowers,
    plain,
)


def broadcasting(kind: type[Op], name: str, types: Any, **attributes: Any) -> None:
    @emits(kind, dtypes=types, max_rank=MAX_ELEMENTWISE_RANK)
    def emit(w: Network, op: Op, *inputs: Array) -> Layer:
        # The runtime drops x + 0 and x * 1 even where the constant raises the rank.
        rank = max([x.rank for x in inputs])
        if all(x.rank < rank or x.constant for x in inputs):
            inputs = tuple(x if x.constant else w.unsqueezed(x, range(rank - x.rank)) for x in inputs)
        return Layer(name, 1, inputs, auto_broadcast="numpy", **attributes)


broadcasting(elementwise.Add, "Add", NUMBERS)
broadcasting(elementwise.Sub, "Subtract", NUMBERS)
broadcasting(elementwise.Mul, "Multiply", NUMBERS)
broadcasting(elementwise.Div, "Divide", NUMBERS, m_pythondiv=False)
broadcasting(elementwise.FloorDiv, "Divide", NUMBERS, m_pythondiv=True)
broadcasting(elementwise.FloorMod, "FloorMod", NUMBERS)
broadcasting(elementwise.Pow, "Power", FLOAT)
broadcasting(elementwise.SquaredDifference, "SquaredDifference", FLOAT)
broadcasting(elementwise.And, "LogicalAnd", BOOL)
broadcasting(elementwise.Or, "LogicalOr", BOOL)
broadcasting(elementwise.Select, "Select", MOVABLE)
for name in ("Equal", "NotEqual", "Less", "LessEqual"):
    broadcasting(getattr(elementwise, name), name, NUMBERS)
plain(elementwise.Not, "LogicalNot", 1, BOOL)
plain(elementwise.Neg, "Negative", 1, FLOAT)
plain(elementwise.Ceil, "Ceiling", 1, FLOAT)
plain(elementwise.Round, "Round", 5, FLOAT, mode="half_to_even")
plain(Erf, "Erf", 1, FLOAT)
for name in ("Abs", "Sign", "Floor", "Sqrt", "Exp", "Log", "Sin", "Cos"):
    plain(getattr(elementwise, name), name, 1, FLOAT)


@emits(elementwise.Rsqrt, dtypes=FLOAT, max_rank=MAX_ELEMENTWISE_RANK)
def rsqrt(w: Network, op: Op, x: Array) -> Layer:
    return Layer("Power", 1, [x, w.constant(-0.5, x.dtype)], auto_broadcast="numpy")


@emits(elementwise.Maximum, elementwise.Minimum, dtypes=NUMBERS, max_rank=MAX_ELEMENTWISE_RANK)
def extreme(w: Network, op: Op, x: Array, y: Array) -> Layer:
    """Only the second operand's NaNs get through, so a constant goes first."""
    return Layer(type(op).__name__, 1, [y, x] if y.constant else [x, y], auto_broadcast="numpy")


@lowers(elementwise.Select)
def select_by_logic(b: Builder, op: Op, condition: Array, x: Array, y: Array) -> Array | None:
    """A choice between bools fails to compile for some operands."""
    return (condition & x) | (~condition & y) if x.dtype in BOOL else None
