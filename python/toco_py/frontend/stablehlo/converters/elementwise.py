"""Arithmetic, comparisons, conversions and mathematical functions."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from toco_py.frontend.stablehlo import patterns, unsigned
from toco_py.frontend.stablehlo.converter_map import converts
from toco_py.frontend.stablehlo.importer import Node
from toco_py.frontend.stablehlo.values import Value, elementwise
from toco_py.ir import dims, dtypes
from toco_py.ir.dtypes import DType, int32
from toco_py.ir.model import Array
from toco_py.ir.op import Op
from toco_py.ops import activations, bitwise, complex_numbers, math_functions
from toco_py.ops import elementwise as ops
from toco_py.ops.builder import Builder

TOTAL_ORDER = 2  # a `compare_type`
OPS: dict[str, Op] = {
    "add": ops.Add(), "subtract": ops.Sub(), "multiply": ops.Mul(), "maximum": ops.Maximum(), "minimum": ops.Minimum(),
    "atan2": ops.Atan2(), "negate": ops.Neg(), "sign": ops.Sign(), "floor": ops.Floor(), "ceil": ops.Ceil(),
    "round_nearest_even": ops.Round(), "sqrt": ops.Sqrt(), "rsqrt": ops.Rsqrt(), "exponential": ops.Exp(),
    "log": ops.Log(), "sine": ops.Sin(), "cosine": ops.Cos(), "tanh": activations.Tanh(),
    "logistic": activations.Sigmoid(), "log_plus_one": math_functions.Log1p(), "tan": math_functions.Tan(),
    "exponential_minus_one": math_functions.Expm1(), "power": ops.Pow(), "select": ops.Select(),
}  # fmt: skip
# These come as composites, or as custom calls from JAX before 0.10.
FUNCTIONS: dict[str, Op] = {
    f"@{dialect}.{name.lower()}": getattr(math_functions, name)()
    for dialect in ("chlo", "mhlo")
    for name in ("Erf", "Erfc", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh", "Lgamma")
}
SIGNLESS = frozenset(["add", "subtract", "multiply", "negate", "select"])
ON_BOOLEANS: dict[str, Op] = {"add": ops.Or(), "maximum": ops.Or(), "multiply": ops.And(), "minimum": ops.And()}
ON_BOOLEANS |= {"and": ops.And(), "or": ops.Or(), "xor": ops.NotEqual(), "not": ops.Not()}

Formula: TypeAlias = "Callable[..., Array]"  # (builder, node, *operands), on operands that broadcast


def converts_elementwise(*names: str) -> Callable[[Formula], Formula]:
    def register(formula: Formula) -> Formula:
        @converts(*names, takes_broadcasts=True)
        def convert(b: Builder, node: Node, *operands: Value) -> Value:
            return elementwise(functools.partial(formula, b, node), operands)

        return formula

    return register


@converts_elementwise(*OPS)
def ConvertElementwiseOperator(b: Builder, node: Node, *operands: Array) -> Array:
    name, dtype = node.op.name, operands[-1].dtype
    if name == "power" and dtype.kind == "i":
        return _integer_power(b, *operands)
    if name in ("maximum", "minimum") and dtype == dtypes.uint32:
        return unsigned.extreme(b, OPS[name], *operands)
    if name in SIGNLESS and dtype == dtypes.uint32:
        return unsigned.on_signed_bits(b, OPS[name], *operands)
    if len(operands) == 2 and operands[0].is_constant != operands[1].is_constant:
        operands = tuple(_without_leading_ones(b, x, max(y.rank for y in operands if not y.constant)) for x in operands)
    return b.emit(ON_BOOLEANS.get(name, OPS[name]) if dtype == dtypes.bool_ else OPS[name], *operands)


def _without_leading_ones(b: Builder, x: Array, data_rank: int) -> Array:
    """Flax reshapes a bias or a scale to the rank of the data. Rules and kernels expect a vector."""
    is_padded_vector = x.constant and 1 < x.rank <= data_rank and x.size == x.shape[-1]
    return b.reshape(x, x.static_shape[-1:]) if is_padded_vector else x


def _integer_power(b: Builder, x: Array, y: Array) -> Array:
    """A negative power is 0, but of 1 and -1."""
    return b.select((y < 0) & b.not_equal(b.abs(x), 1), 0, b.pow(x, b.select(y < 0, y % 2, y)))


@converts_elementwise(*FUNCTIONS)
def ConvertFunctionOperator(b: Builder, node: Node, x: Array) -> Array:
    return b.emit(FUNCTIONS[str(node.op.target)], x)


@converts_elementwise("and", "or", "xor", "not")
def ConvertLogicOperator(b: Builder, node: Node, x: Array, *others: Array) -> Array:
    if x.dtype == dtypes.bool_:
        return b.emit(ON_BOOLEANS[node.op.name], x, *others)
    op = {"and": bitwise.BitwiseAnd, "or": bitwise.BitwiseOr}.get(node.op.name, bitwise.BitwiseXor)()
    return unsigned.on_signed_bits(b, op, x, *(others or [b.constant(~np.zeros((), x.dtype))]))


@converts_elementwise("abs")
def ConvertAbsOperator(b: Builder, node: Node, x: Array) -> Array:
    if x.dtype.kind != "c":
        return b.abs(x)
    from toco_py.decompositions.complex_numbers import magnitude

    return magnitude(b, x)


@converts_elementwise("divide", "remainder")
def ConvertDivideOperator(b: Builder, node: Node, x: Array, y: Array) -> Array:
    """Integers round towards zero. Dividing one by 0 gives all ones, and leaves it as the remainder."""
    is_quotient = node.op.name == "divide"
    if not dtypes.is_integer(x.dtype):
        return x / y if is_quotient else _remainder(b, x, y)
    if x.dtype == dtypes.uint32:
        return unsigned.divide(b, x, y)[0 if is_quotient else 1]
    if _is_size(x) and _is_size(y - 1):
        return x // y if is_quotient else x % y
    is_zero = b.equal(y, 0)
    is_minus_one = b.equal(y, -1) if x.dtype.kind == "i" else b.constant(False)  # the lowest integer would trap
    safe = b.select(is_zero | is_minus_one, 1, y)
    if is_quotient:
        return b.select(is_zero, b.constant(~np.zeros((), x.dtype)), b.select(is_minus_one, -x, x / safe))
    return b.select(is_zero, x, _remainder(b, x, safe))


def _is_size(x: Array) -> bool:
    return x.rank == 0 and all(size is not None and dims.is_nonnegative(size) for size in x.elements())


def _remainder(b: Builder, x: Array, y: Array) -> Array:
    from toco_py.decompositions.math_functions import truncated_remainder

    return truncated_remainder(b, x, y)


@converts_elementwise("clamp")
def ConvertClampOperator(b: Builder, node: Node, low: Array, x: Array, high: Array) -> Array:
    return unsigned.extreme(b, ops.Minimum(), unsigned.extreme(b, ops.Maximum(), x, low), high)


@converts_elementwise("compare")
def ConvertCompareOperator(b: Builder, node: Node, x: Array, y: Array) -> Array:
    direction = patterns.op_name(node.op)
    if direction == "LT" and y.splat == 0 and node.importer.counters.is_within(x):  # JAX's test for a negative index
        return b.constant(False)
    x, y = unsigned.order_key(b, x), unsigned.order_key(b, y)
    if direction in ("GT", "GE"):
        x, y = y, x
    if x.dtype == dtypes.bool_ and direction not in ("EQ", "NE"):
        return ~x & y if direction in ("LT", "GT") else ~x | y
    compare = {"EQ": b.equal, "NE": b.not_equal, "LT": b.less, "GT": b.less}.get(direction, b.less_equal)
    if node.op.integer("compare_type") != TOTAL_ORDER or not dtypes.is_float(x.dtype):
        return compare(x, y)
    # NaN is the greatest. JAX has taken the signs off NaN and zero before it compares in this way.
    x_is_nan, y_is_nan = b.not_equal(x, x), b.not_equal(y, y)
    return b.select(x_is_nan | y_is_nan, compare(b.cast(x_is_nan, int32), b.cast(y_is_nan, int32)), compare(x, y))


@converts_elementwise("convert")
def ConvertConvertOperator(b: Builder, node: Node, x: Array) -> Array:
    dtype, declared = node.dtype, node.op.result_type().dtype
    if x.dtype.kind == "c" and dtypes.is_integer(dtype):
        x = b.emit(complex_numbers.Real(), x)
    if dtypes.is_float(x.dtype) and dtypes.is_integer(dtype):
        return _saturating_cast(b, x, dtype)
    if dtype != declared:
        return b.emit(ops.OptionalRounding(declared), unsigned.cast(b, x, dtype))
    narrowing = node.importer.module.producers.get(node.op.operands[0])
    if narrowing and narrowing.name == "convert" and (rounding := x.made_by(ops.OptionalRounding)):
        x = b.cast(rounding.inputs[0], rounding.op.dtype)  # there and straight back is written in order to round
    return unsigned.cast(b, x, dtype)


def _saturating_cast(b: Builder, x: Array, dtype: DType) -> Array:
    """XLA gives the nearest integer of the type for a float outside it, and 0 for NaN."""
    limits = np.iinfo(dtype)
    beyond = x.dtype.type(limits.max + 1)
    inside = b.select(x > 0, b.minimum(x, np.nextafter(beyond, 0 * beyond)), 0)
    if limits.min < 0:
        inside = b.select(x < 0, b.maximum(x, float(limits.min)), inside)
    result = b.cast(inside, dtype)
    return result if dtype.itemsize < x.dtype.itemsize else b.select(x >= beyond, limits.max, result)


@converts_elementwise("is_finite")
def ConvertIsFiniteOperator(b: Builder, node: Node, x: Array) -> Array:
    return b.abs(x) < math.inf


@converts_elementwise("round_nearest_afz")
def ConvertRoundAwayFromZeroOperator(b: Builder, node: Node, x: Array) -> Array:
    even = b.round(x)
    return b.select(b.equal(b.abs(x - even), 0.5), x + b.sign(x) * 0.5, even)


@converts_elementwise("cbrt")
def ConvertCbrtOperator(b: Builder, node: Node, x: Array) -> Array:
    return b.pow(b.abs(x), 1 / 3) * b.sign(x)


@converts_elementwise("real", "imag")
def ConvertPartOperator(b: Builder, node: Node, z: Array) -> Array:
    if z.dtype.kind != "c":
        return z if node.op.name == "real" else b.full_like(z, 0)
    return b.emit(complex_numbers.Real() if node.op.name == "real" else complex_numbers.Imag(), z)


@converts("complex")
def ConvertComplexOperator(b: Builder, node: Node, real: Array, imag: Array) -> Array:
    from toco_py.decompositions.complex_numbers import Pair

    return Pair(real, imag).joined(b)


@converts("map")
def ConvertMapOperator(b: Builder, node: Node, *operands: Array) -> Array:
    return b.broadcast_to(node.map(node.op.regions[0], *operands)[0], b.shape(operands[0]))


@converts("batch_norm_inference")
def ConvertBatchNormOperator(
    b: Builder, node: Node, x: Array, gamma: Array, beta: Array, mean: Array, variance: Array
) -> Array:
    shape = [-1] + [1] * (x.rank - 1 - node.op.integer("feature_index"))
    scale = gamma * b.rsqrt(variance + node.op.get("epsilon", float))
    return x * b.reshape(scale, shape) + b.reshape(beta - mean * scale, shape)
