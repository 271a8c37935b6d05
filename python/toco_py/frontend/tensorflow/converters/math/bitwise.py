"""Bitwise operators."""

from __future__ import annotations

import numpy as np

from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ops import bitwise
from toco_py.ops.builder import Builder


@converts("BitwiseAnd", "BitwiseOr", "BitwiseXor")
def ConvertBitwiseOperator(b: Builder, node: Node, x: Array, y: Array) -> Array:
    return b.emit(getattr(bitwise, node.op)(), x, y)


@converts("LeftShift", "RightShift")
def ConvertShiftOperator(b: Builder, node: Node, x: Array, count: Array) -> Array:
    return b.emit(getattr(bitwise, node.op)(), x, b.clamp(count, 0, 8 * x.dtype.itemsize - 1))


@converts("Invert")
def ConvertInvertOperator(b: Builder, node: Node, x: Array) -> Array:
    return b.emit(bitwise.BitwiseXor(), x, b.constant(~np.zeros((), x.dtype)))


@converts("PopulationCount")
def ConvertPopulationCountOperator(b: Builder, node: Node, x: Array) -> Array:
    shifts = b.constant(np.arange(0, 8 * x.dtype.itemsize, 4), x.dtype)
    nibbles = b.emit(
        bitwise.BitwiseAnd(), bitwise.shift_right(b, b.expand_dims(x, -1), shifts), b.constant(15, x.dtype)
    )
    counts = b.gather(b.vector([nibble.bit_count() for nibble in range(16)]), b.cast(nibbles, dtypes.int32))
    return b.cast(b.sum(counts, [-1]), dtypes.uint8)
