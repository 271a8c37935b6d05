"""Shifts, counts of bits, and other ops on the bits of numbers."""

from __future__ import annotations

import math

from toco_py.decompositions.bitwise import population_count
from toco_py.errors import Unsupported
from toco_py.frontend.stablehlo.converter_map import converts
from toco_py.frontend.stablehlo.converters.elementwise import converts_elementwise
from toco_py.frontend.stablehlo.importer import Node
from toco_py.frontend.stablehlo.unsigned import as_integers
from toco_py.ir import dtypes
from toco_py.ir.dtypes import int32
from toco_py.ir.model import Array
from toco_py.ops.bitwise import BitwiseAnd, BitwiseOr, LeftShift, shift_right
from toco_py.ops.builder import Builder
from toco_py.ops.operands import require
from toco_py.ops.shapes import Bitcast


@converts("bitcast_convert")
def ConvertBitcastOperator(b: Builder, node: Node, x: Array) -> Array:
    stored = b.cast(x, node.operand_dtype(0))
    return b.cast(b.emit(Bitcast(node.op.result_type().dtype), stored), node.dtype)


@converts_elementwise("shift_left", "shift_right_logical", "shift_right_arithmetic")
def ConvertShiftOperator(b: Builder, node: Node, x: Array, count: Array) -> Array:
    """A count that is negative, or the width or more, shifts every bit out."""
    width = 8 * x.dtype.itemsize
    signed, count = as_integers(b, x, "i"), as_integers(b, count, "i")
    fits = (count < width) & (count >= 0)
    count = b.select(fits, count, width - 1)
    if node.op.name == "shift_left":
        shifted = b.select(fits, b.emit(LeftShift(), signed, count), 0)
    elif node.op.name == "shift_right_logical":
        logical = shift_right(b, as_integers(b, x, "u"), as_integers(b, count, "u"))
        shifted = b.select(fits, as_integers(b, logical, "i"), 0)
    else:
        shifted = shift_right(b, signed, count)
    return as_integers(b, shifted, x.dtype.kind)


@converts_elementwise("popcnt")
def ConvertPopulationCountOperator(b: Builder, node: Node, x: Array) -> Array:
    return b.cast(population_count(b, x), x.dtype)


@converts_elementwise("count_leading_zeros")
def ConvertCountLeadingZerosOperator(b: Builder, node: Node, x: Array) -> Array:
    """Every bit below the highest is set, and the rest are counted."""
    width, spread = 8 * x.dtype.itemsize, as_integers(b, x, "i")
    for power in range(width.bit_length() - 1):
        spread = b.emit(BitwiseOr(), spread, shift_right(b, spread, 1 << power))
    return b.cast(width - population_count(b, spread), x.dtype)


@converts_elementwise("reduce_precision")
def ConvertReducePrecisionOperator(b: Builder, node: Node, x: Array) -> Array:
    """Rounds to the nearest, with ties to even. What the exponent cannot hold becomes zero or an infinity."""
    if x.dtype == dtypes.float64:
        raise Unsupported("reduce_precision of float64 cannot be converted; export the model in float32")
    exponent_bits, dropped = node.op.integer("exponent_bits"), 23 - node.op.integer("mantissa_bits")
    require(exponent_bits > 0 and dropped <= 23, "the numbers of bits must be positive")
    rounded = x
    if dropped > 0:
        bits = b.emit(Bitcast(int32), x)
        bits += shift_right(b, bits, dropped) % 2 + ((1 << dropped - 1) - 1)
        rounded = b.emit(Bitcast(dtypes.float32), b.emit(BitwiseAnd(), bits, b.constant(-1 << dropped, int32)))
    if exponent_bits < 8:
        bias, size = (1 << exponent_bits - 1) - 1, b.abs(rounded)
        rounded = b.select(
            size >= 2.0 ** (bias + 1),
            b.select(rounded > 0, math.inf, -math.inf),
            b.select(size < 2.0 ** (1 - bias), 0, rounded),
        )
    return b.select(b.equal(x, x), rounded, x)
