"""Elementwise functions and types that the accelerator lacks or gets wrong."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from toco_py.analysis.bounds import value_bounds
from toco_py.decompositions import decompose
from toco_py.decompositions.integer_math import power_by_squaring
from toco_py.ir import dtypes
from toco_py.ir.dtypes import float32, int32
from toco_py.ir.model import Array
from toco_py.ir.op import Op, Replacement
from toco_py.ops import activations, elementwise
from toco_py.ops.builder import Builder
from toco_py.ops.elementwise import Cast
from toco_py.ops.shapes import Bitcast
from toco_py.passes.legalize import once
from toco_py.passes.rewriter import Rules

MAX_EXPONENT = 64  # that is multiplied out

lowerings = Rules()


@lowerings(Op)
def float16_in_float32(b: Builder, op: Op, *inputs: Array) -> Sequence[Array] | None:
    """A graph in float16 gets the precision that the GPU is set to. Only the CPU could round after each operator."""
    data = inputs[op.data]
    if not data or data[0].dtype != dtypes.float16 or not op.pure or isinstance(op, Cast | Bitcast):
        return None
    results = b.apply(op, [_unrounded(b, x) if x.dtype == dtypes.float16 else x for x in inputs])
    return [b.cast(y, dtype) for y, (dtype, _) in zip(results, op.output_types(*inputs))]


@lowerings(Cast)
def widen_float16_result(b: Builder, op: Cast, x: Array) -> Array | None:
    """A rounding that the graph asks for with a cast of its own stays."""
    rounding = x.made_by(Cast) if x.dtype == dtypes.float16 else None
    computed = rounding.inputs[0].producer if rounding else None
    return b.cast(_unrounded(b, x), op.dtype) if rounding and computed and computed.source == rounding.source else None


def _unrounded(b: Builder, x: Array) -> Array:
    rounding = x.made_by(Cast)
    return b.cast(rounding.inputs[0] if rounding else x, float32)


@lowerings(Cast)
@once
def wrap_before_narrowing(b: Builder, op: Cast, x: Array) -> Array | None:
    """The GPU's cast saturates."""
    if x.dtype != int32 or op.dtype.kind not in "iu" or op.dtype.itemsize >= 4:
        return None
    limits = np.iinfo(op.dtype)
    return b.cast((x - limits.min) % (1 << limits.bits) + limits.min, op.dtype)


@lowerings(activations.LeakyRelu)
def steep_or_negative_slope(b: Builder, op: activations.LeakyRelu, x: Array) -> Array | None:
    return None if 0 <= op.alpha <= 1 else _with_slope(b, x, b.constant(op.alpha, x.dtype))


@lowerings(activations.PRelu)
def slope_beyond_channels(b: Builder, op: Op, x: Array, slope: Array) -> Array | None:
    is_per_channel = x.rank == 4 and slope.constant and slope.shape[-1:] == (slope.size,) == x.shape[-1:]
    return None if is_per_channel and slope.rank in (1, 3) else _with_slope(b, x, slope)


def _with_slope(b: Builder, x: Array, slope: Array) -> Array:
    return b.clamp(x, 0) + b.minimum(x, 0) * slope


@lowerings(elementwise.Pow)
def whole_power(b: Builder, op: Op, x: Array, y: Array) -> Array | None:
    """The GPU's power is NaN for a negative base."""
    exponent = y.splat
    if x.dtype != float32 or exponent is None or not 0 < abs(exponent) <= MAX_EXPONENT or exponent % 1:
        return None
    power = power_by_squaring(x if exponent > 0 else 1 / x, int(abs(exponent)))
    return b.broadcast_to(power, np.broadcast_shapes(x.static_shape, y.static_shape))


@lowerings(elementwise.Pow)
def power_of_constant(b: Builder, op: Op, x: Array, y: Array) -> Array | None:
    """The GPU would take the constant for the exponent."""
    return b.exp(y * b.log(x)) if x.dtype == float32 and x.constant and (x.value > 0).all() else None


@lowerings(elementwise.Pow)
def power_of_magnitude(b: Builder, op: Op, x: Array, y: Array) -> Array | None:
    """Any other power that may be of a negative base, or be 0 to the power of 0."""
    if x.dtype != float32 or value_bounds(x)[0] > 0 or (y.constant and (y.value % 1).all()):
        return None
    magnitude = b.exp(b.select(b.equal(y, 0) | b.equal(b.abs(x), 1), 0.0, y * b.log(b.abs(x))))
    odd = y % 2
    sign = b.select(b.equal(odd, 0), 1.0, b.select(b.equal(odd, 1), -1.0, np.nan))
    return magnitude * b.select(x < 0, sign, 1.0)


@lowerings(elementwise.And, elementwise.Or, elementwise.Equal, elementwise.NotEqual, commutative=True)
def with_one_constant_bool(b: Builder, op: Op, x: Array, c: Array) -> Array | None:
    """The GPU cannot read a single bool."""
    if c.dtype != dtypes.bool_ or c.size != 1 or not c.constant:
        return None
    if_false, if_true = np.ravel(op.evaluate(np.array([False, True]), c.value)).tolist()
    result = b.constant(if_true) if if_false == if_true else x if if_true else ~x
    return b.broadcast_to(result, np.broadcast_shapes(x.static_shape, c.static_shape))


@lowerings(elementwise.SquaredDifference)
def squared_difference_of_integers(b: Builder, op: Op, x: Array, y: Array) -> Replacement | None:
    return None if dtypes.is_float(x.dtype) else decompose(b, op, x, y)
