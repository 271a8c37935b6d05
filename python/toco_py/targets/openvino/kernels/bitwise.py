"""Bitwise kernels. The expansions bring narrow and unsigned types to them."""

from __future__ import annotations

from toco_py.ir.model import Array
from toco_py.ir.op import Op
from toco_py.ops import bitwise
from toco_py.targets.openvino.network import Network
from toco_py.targets.openvino.table import INTEGERS, Layer, emits


@emits(bitwise.BitwiseAnd, bitwise.BitwiseOr, bitwise.BitwiseXor, accepts=lambda op, x, y: x.dtype in INTEGERS)
def logic(w: Network, op: Op, x: Array, y: Array) -> Layer:
    return Layer(type(op).__name__, 13, [x, y], auto_broadcast="numpy")


@emits(bitwise.RightShift, accepts=lambda op, x, count: x.dtype in INTEGERS)
def right_shift(w: Network, op: Op, x: Array, count: Array) -> Layer:
    return Layer("BitwiseRightShift", 15, [x, count], auto_broadcast="numpy")
