"""Elementwise kernels."""

from __future__ import annotations

from toco_py.ir.model import Array
from toco_py.ops import elementwise
from toco_py.targets.openvino.network import Network
from toco_py.targets.openvino.table import BOOL, FLOAT, MOVABLE, NUMBERS, Layer, emits, plain

for kind, name, types in [
    (elementwise.Add, "Add", NUMBERS),
    (elementwise.Sub, "Subtract", NUMBERS),
    (elementwise.Mul, "Multiply", NUMBERS),
    (elementwise.FloorMod, "FloorMod", NUMBERS),
    (elementwise.Pow, "Power", NUMBERS),
    (elementwise.Maximum, "Maximum", NUMBERS),
    (elementwise.Minimum, "Minimum", NUMBERS),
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


@emits(elementwise.Cast, accepts=lambda op, x: not {x.dtype.kind, op.dtype.kind} & set("Oc"))
def cast(w: Network, op: elementwise.Cast, x: Array) -> Layer:
    return Layer("Convert", 1, [x], destination_type=op.dtype)
