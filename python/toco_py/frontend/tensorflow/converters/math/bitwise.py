"""Bitwise operators."""

from __future__ import annotations

import numpy as np

from toco_py.decompositions.bitwise import population_count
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
    return b.cast(population_count(b, x), dtypes.uint8)
