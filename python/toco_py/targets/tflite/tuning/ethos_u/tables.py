"""The NPU has no GATHER, so a table of a function becomes straight segments, which two small layers compute.

The first layer gives each segment a channel, which saturates at both ends of it. The second adds up their rises.
"""

from __future__ import annotations

import numpy as np

from toco_py.ir import dtypes
from toco_py.ir.dtypes import DType
from toco_py.ir.model import Array, Quantization
from toco_py.ops import windows
from toco_py.ops.linear import Conv
from toco_py.ops.quantization import Tabulated
from toco_py.ops.shapes import Reshape
from toco_py.passes.editor import RuleEditor, constant
from toco_py.passes.rewriter import Rules

MAX_SEGMENTS = 64  # a rougher function stays a table, on the CPU
MAX_WEIGHT = 127
# For each type: the step between the inputs that are sampled, and the error allowed, in steps of the output.
PRECISION = {dtypes.int8: (1, 0.5), dtypes.int16: (16, 32.0)}

as_segments = Rules()


@as_segments(Tabulated)
def interpolate(e: RuleEditor, op: Tabulated, x: Array) -> Array | None:
    (y,), limits = e.outputs, np.iinfo(x.dtype)
    assert x.quantization is not None and y.quantization is not None
    step, tolerance = PRECISION[x.dtype]
    levels = np.append(np.arange(limits.min, limits.max + 1 - step, step), limits.max)
    with np.errstate(all="ignore"):
        values = np.nan_to_num(op.evaluate(x.quantization.real(levels))) / y.quantization.scale
    values = np.clip(values + y.quantization.zero_point, limits.min, limits.max)
    knots = _knots(levels, values, tolerance)
    if len(knots) > MAX_SEGMENTS + 1:
        return None
    column = e.emit(Reshape(), x, constant(shape := _as_image(x)), like=_tensor(x.dtype, shape, x.quantization))
    ramps = _ramps(e, column, levels[knots])
    return e.emit(Reshape(), _sum_of_rises(e, ramps, values[knots], y), constant(y.static_shape), like=y)


def _as_image(x: Array) -> tuple[int, ...]:
    """Of one channel, and with rows that Vela can stream."""
    size = x.static_size()
    width = max(n for n in range(1, 65) if size % n == 0)
    return 1, size // width, width, 1


def _knots(levels: np.ndarray, values: np.ndarray, tolerance: float) -> list[int]:
    """Each segment is as long as the tolerance allows."""
    knots = [0]
    while (start := knots[-1]) < len(levels) - 1 and len(knots) <= MAX_SEGMENTS + 1:
        runs, rises = levels[start + 1 :] - levels[start], values[start + 1 :] - values[start]
        least, most = (
            np.maximum.accumulate((rises - tolerance) / runs),
            np.minimum.accumulate((rises + tolerance) / runs),
        )
        knots.append(start + 1 + int(np.flatnonzero((least <= rises / runs) & (rises / runs <= most))[-1]))
    return knots


def _ramps(e: RuleEditor, x: Array, knots: np.ndarray) -> Array:
    """Each channel goes from the lowest stored value to the highest, between two neighbouring knots."""
    assert x.quantization is not None
    limits = np.iinfo(x.dtype)
    span, lengths, starts = limits.max - limits.min, np.diff(knots), knots[:-1] - x.quantization.zero_point
    weight_scales = span / lengths / MAX_WEIGHT / x.quantization.scale
    bias = np.rint(MAX_WEIGHT * (limits.min * lengths / span - starts))
    result = _tensor(x.dtype, (*x.static_shape[:3], len(lengths)), Quantization(np.ones(1), np.zeros(1, int)))
    return _pointwise(e, x, np.full((1, len(lengths)), MAX_WEIGHT), weight_scales, bias, result)


def _sum_of_rises(e: RuleEditor, ramps: Array, heights: np.ndarray, y: Array) -> Array:
    """It is the heights that are rounded, so that the weights' errors do not add up."""
    assert y.quantization is not None
    limits = np.iinfo(y.dtype)
    span, unit = limits.max - limits.min, max(np.abs(np.diff(heights)).max(), 1) / (MAX_WEIGHT - 1)
    rises = np.diff(np.rint((heights - heights[0]) / unit))
    bias = np.rint((heights[0] - y.quantization.zero_point) * span / unit - limits.min * rises.sum())
    result = _tensor(y.dtype, (*ramps.static_shape[:3], 1), y.quantization)
    return _pointwise(e, ramps, rises[:, None], unit / span * y.quantization.scale, bias, result)


def _pointwise(e: RuleEditor, x: Array, weights: np.ndarray, scales: np.ndarray, bias: np.ndarray, y: Array) -> Array:
    assert x.quantization is not None
    zeros = np.zeros(len(scales), int)
    matrix = constant(weights[None, None], dtypes.int8)
    offsets = constant(bias, dtypes.int32 if x.dtype == dtypes.int8 else dtypes.int64)
    matrix.quantization = Quantization(scales.astype(np.float32), zeros, 3)
    offsets.quantization = Quantization((scales * x.quantization.scale).astype(np.float32), zeros, 0)
    return e.emit(Conv((1, 1), (1, 1), windows.no_padding(2)), x, matrix, offsets, like=y)


def _tensor(dtype: DType, shape: tuple[int, ...], quantization: Quantization) -> Array:
    result = Array(dtype, shape)
    result.quantization = quantization
    return result
