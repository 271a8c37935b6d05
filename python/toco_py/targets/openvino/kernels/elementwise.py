"""Elementwise kernels."""

from __future__ import annotations

from toco_py.ir.model import Array
from toco_py.ops import elementwise
from toco_py.ops.base import Op
from toco_py.targets.openvino.network import Network
from toco_py.targets.openvino.table import BOOL, FLOAT, MOVABLE, NUMBERS, Layer, emits, plain

for kind, name, types in [
    (elementwise.Add, "Add", NUMBERS),
    (elementwise.Sub, "Subtract", NUMBERS),
    (elementwise.Mul, "Multiply", NUMBERS),
    (elementwise.FloorMod, "FloorMod", NUMBERS),
    (elementwise.Pow, "Power", FLOAT),
    (elementwise.SquaredDifference, "SquaredDifference", FLOAT),
    (elementwise.Equal, "Equal", NUMBERS),
    (elementwise.NotEqual, "NotEqual", NUMBERS),
    (elementwise.Less, "Less", NUMBERS),
    (elementwise.LessEqual, "LessEqual", NUMBERS),
    (elementwise.And, "LogicalAnd", BOOL),
    (elementwise.Or, "LogicalOr", BOOL),
    (elementwise.Select, "Select", MOVABLE),
]:
    plain(kind, name, 1, types, auto_broadcast="numpy")
plain(elementwise.Div, "Divide", 1, NUMBERS, auto_broadcast="numpy", m_pythondiv=False)
plain(elementwise.FloorDiv, "Divide", 1, NUMBERS, auto_broadcast="numpy", m_pythondiv=True)
plain(elementwise.Not, "LogicalNot", 1, BOOL)
plain(elementwise.Neg, "Negative", 1, FLOAT)
plain(elementwise.Ceil, "Ceiling", 1, FLOAT)
plain(elementwise.Round, "Round", 5, FLOAT, mode="half_to_even")
for name in ("Abs", "Sign", "Floor", "Sqrt", "Exp", "Log", "Sin", "Cos", "Erf"):
    plain(getattr(elementwise, name), name, 1, FLOAT)


@emits(elementwise.Rsqrt, dtypes=FLOAT)
def rsqrt(w: Network, op: Op, x: Array) -> Layer:
    return Layer("Power", 1, [x, w.constant(-0.5, x.dtype)], auto_broadcast="numpy")


@emits(elementwise.Maximum, elementwise.Minimum, dtypes=NUMBERS)
def extreme(w: Network, op: Op, x: Array, y: Array) -> Layer:
    """Only the second operand's NaNs get through, so a constant goes first."""
    return Layer(type(op).__name__, 1, [y, x] if y.constant else [x, y], auto_broadcast="numpy")
