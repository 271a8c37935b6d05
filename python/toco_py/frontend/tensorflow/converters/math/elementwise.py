"""Elementary functions, norms, arithmetic that is safe at zero, and tests for NaN and infinity."""

from __future__ import annotations

import math

from toco_py.decompositions.complex_numbers import conjugate
from toco_py.decompositions.integer_math import integer_sqrt
from toco_py.decompositions.math_functions import truncate, truncated_remainder
from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.converters.axes import reduced
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.frontend.tensorflow.graph.values import required_array
from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ops import math_functions
from toco_py.ops.builder import Builder
from toco_py.ops.reductions import Sum


@converts("Log1p", "Expm1", "Softplus", "Selu", "Tan", "Asin", "Acos", "Atan")
@converts("Sinh", "Cosh", "Asinh", "Acosh", "Atanh")
def ConvertElementaryOperator(b: Builder, node: Node, x: Array) -> Array:
    return b.emit(getattr(math_functions, node.op)(), x)


@converts("Softsign")
def ConvertSoftsignOperator(b: Builder, node: Node, x: Array) -> Array:
    return x / (b.abs(x) + 1)


@converts("Reciprocal", "Inv")
def ConvertReciprocalOperator(b: Builder, node: Node, x: Array) -> Array:
    return 1 / x


def _zero_if_zero(b: Builder, guard: Array, result: Array) -> Array:
    """These operators exist for graphs that meet infinities, so one that a kernel has clamped is restored."""
    if result.dtype == dtypes.float32:
        largest = dtypes.FLOAT32_MAX
        result = b.select(result >= largest, math.inf, b.select(result <= -largest, -math.inf, result))
    return b.select(b.equal(guard, 0), 0, result)


@converts("DivNoNan", "MulNoNan")
def ConvertNoNanOperator(b: Builder, node: Node, x: Array, y: Array) -> Array:
    return b.select(b.equal(y, 0), 0, x / y) if node.op == "DivNoNan" else _zero_if_zero(b, y, x * y)


@converts("Xdivy", "Xlogy", "Xlog1py")
def ConvertXdivyXlogyOperator(b: Builder, node: Node, x: Array, y: Array) -> Array:
    if node.op == "Xdivy":
        return _zero_if_zero(b, x, x / y)
    return _zero_if_zero(b, x, x * (b.log(y) if node.op == "Xlogy" else b.emit(math_functions.Log1p(), y)))


@converts("TruncateDiv")
def ConvertTruncateDivOperator(b: Builder, node: Node, x: Array, y: Array) -> Array:
    quotient = x / y
    return quotient if dtypes.is_integer(x.dtype) else truncate(b, quotient)


@converts("TruncateMod", "Mod")
def ConvertTruncateModOperator(b: Builder, node: Node, x: Array, y: Array) -> Array:
    return truncated_remainder(b, x, y)


@converts("ClipByValue")
def ConvertClipByValueOperator(b: Builder, node: Node, x: Array, low: Array, high: Array) -> Array:
    if dtypes.is_float(x.dtype) and low.splat is not None and high.splat is not None and low.splat <= high.splat:
        return b.clamp(x, low.splat, high.splat)
    return b.maximum(b.minimum(x, high), low)


@converts("IsNan")
def ConvertIsNanOperator(b: Builder, node: Node, x: Array) -> Array:
    return b.not_equal(x, x)


@converts("IsInf", "IsFinite")
def ConvertIsInfOperator(b: Builder, node: Node, x: Array) -> Array:
    return b.equal(b.abs(x), math.inf) if node.op == "IsInf" else b.abs(x) < math.inf


@converts("ApproximateEqual")
def ConvertApproximateEqualOperator(b: Builder, node: Node, x: Array, y: Array) -> Array:
    return b.abs(x - y) <= node.float_attr("tolerance")


@converts("EuclideanNorm")
def ConvertEuclideanNormOperator(b: Builder, node: Node, x: Array, axes: Array) -> Array:
    total = required_array(reduced(b, Sum, x * conjugate(b, x), axes, node.attr("keep_dims")), "the sum")
    return integer_sqrt(b, total) if dtypes.is_integer(x.dtype) else b.sqrt(total)
