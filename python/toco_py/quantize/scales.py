"""Scale arithmetic: from ranges and weights to stored integers."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from toco_py.errors import ConversionError
from toco_py.ir import dtypes
from toco_py.ir.constants import Constant, Deferred
from toco_py.ir.dtypes import FLOAT16_MAX, FLOAT16_MIN, DType
from toco_py.ir.model import Array, Operator, Quantization

MIN_SCALE = 1e-12  # products of two steps must stay normal float32 numbers
INT4_SHRINKAGES = (1.0, 0.93, 0.86, 0.79, 0.72)  # with so few levels, it pays to clip the largest weights
WHOLE_NUMBERS = Quantization(np.ones(1, np.float32), np.zeros(1, int))


class QuantParams(NamedTuple):
    """real = scale * (stored - zero_point), for stored values counted from 0 whatever their type."""

    scale: float
    zero_point: int
    bits: int = 8  # with 16, the range is symmetric

    @classmethod
    def symmetric16(cls, scale: float) -> QuantParams:
        return cls(float(np.float32(max(scale, MIN_SCALE))), 1 << 15, 16)

    @classmethod
    def covering(cls, low: float, high: float, bits: int = 8) -> QuantParams:
        low, high = min(low, 0.0), max(high, 0.0)
        if bits == 16:
            return cls.symmetric16(max(high, -low) / 32767)
        step = float(np.float32(max((high - low) / 255, MIN_SCALE)))
        return cls(step, min(round(-low / step), 255))

    @property
    def range(self) -> tuple[float, float]:
        return -self.zero_point * self.scale, (2**self.bits - 1 - self.zero_point) * self.scale

    def rounded(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(np.rint(values.clip(*self.range) / self.scale) * self.scale)

    def at_least(self, step: float) -> QuantParams:
        return self if step <= self.scale else self._replace(scale=float(np.float32(step)))

    def quantization(self, dtype: DType) -> Quantization:
        return Quantization(np.array([self.scale], np.float32), np.array([self.zero_point + np.iinfo(dtype).min]))


INT16_WHOLE_NUMBERS = QuantParams.symmetric16(1.0)


def stored(x: Array, dtype: DType, quantization: Quantization) -> Array:
    """The constant x as integers, which are computed when they are written."""
    assert x.constant is not None
    constant = Deferred(functools.partial(quantization.stored, dtype=dtype), [x.constant])
    result = Array(dtype, x.shape, Constant(constant.value()) if x.static_size() <= 1024 else constant, x.name)
    result.quantization = quantization
    return result


def _exact_steps(columns: np.ndarray, spans: np.ndarray, max_level: int) -> np.ndarray:
    """For each column, the finest step that divides all of it, as after training; else span / max_level."""
    steps, open_columns = spans / max_level, np.arange(len(spans))
    sample = columns[:: max(len(columns) // 64, 1)]
    for count in range(max_level, 0, -1):
        multiples = sample[:, open_columns] * (count / spans[open_columns])
        fits = np.abs(multiples - np.rint(multiples)).max(0) < 1e-3
        for at in np.flatnonzero(fits):
            multiples = columns[:, open_columns[at]] * (count / spans[open_columns[at]])
            fits[at] = np.abs(multiples - np.rint(multiples)).max() < 1e-3
        steps[open_columns[fits]] = spans[open_columns[fits]] / count
        open_columns = open_columns[~fits]
        if not open_columns.size:
            break
    return np.asarray(steps)


def symmetric(weights: np.ndarray, axis: int | None, trained: bool = False, max_level: int = 127) -> Quantization:
    """For int8 weights, with a scale for each index of `axis`, or one in all."""
    weights = weights[..., None] if axis is None else np.moveaxis(weights, axis, -1)
    axes = tuple(range(weights.ndim - 1))
    spans = np.maximum(np.maximum(weights.max(axes), -weights.min(axes)), 127 * MIN_SCALE)
    steps = _exact_steps(weights.reshape(-1, len(spans)), spans, max_level) if trained else spans / max_level
    return Quantization(steps.astype(np.float32), np.zeros(len(steps), int), axis)


def int4_scales(matrix: np.ndarray, axis: int | None, block_size: int) -> Quantization:
    """With a float16 scale for each block across `axis` where blocks fit, else with a scale for each index of it."""
    lines = matrix.reshape(1, -1) if axis is None else np.moveaxis(matrix, axis, 0).reshape(matrix.shape[axis], -1)
    peak = max(float(matrix.max()), -float(matrix.min()))
    fits_float16 = 256 * FLOAT16_MIN < peak < FLOAT16_MAX
    has_blocks = bool(axis is not None and block_size and lines.shape[1] % block_size == 0 and fits_float16)
    width = block_size if has_blocks else lines.shape[1]
    parts = np.array_split(lines, min(lines.size // (1 << 16) + 1, len(lines)))  # each fits the cache
    steps = np.concatenate([_int4_steps(part.reshape(-1, width)) for part in parts])
    if axis is None or not has_blocks:
        return Quantization(steps, np.zeros(len(steps), int), axis, 4)
    # The file holds them as float16, and XNNPACK keeps only the bits that bfloat16 has.
    steps = ((np.maximum(steps, FLOAT16_MIN).view(np.uint32) + 0x8000) & 0xFFFF0000).view(np.float32)
    steps = steps.reshape(len(lines), -1)
    return Quantization(np.moveaxis(steps, 0, axis), np.zeros(1, int), axis, 4, block_size)


def _int4_steps(rows: np.ndarray) -> np.ndarray:
    """For each row, the step with the least squared error."""
    widest = np.maximum(np.maximum(rows.max(1) / 7, rows.min(1) / -8), MIN_SCALE)
    rows, errors = rows / widest[:, None], []
    for shrinkage in INT4_SHRINKAGES:
        error = np.rint(rows / shrinkage).clip(-8, 7) * shrinkage - rows
        errors.append(np.einsum("ri,ri->r", error, error))
    return np.asarray(widest * np.take(INT4_SHRINKAGES, np.argmin(errors, 0)), np.float32)


def check_finite(quantization: Quantization, layer: Operator) -> None:
    if not np.isfinite(quantization.scale).all():
        raise ConversionError(f"node {layer.source!r} has weights that are NaN or infinite.", [layer.source])


def params_of(values: np.ndarray, trained: bool = False, bits: int = 8) -> QuantParams:
    """For a constant with one scale, which may be asymmetric."""
    low, high = float(values.min(initial=0)), float(values.max(initial=0))
    if not trained or low == high or bits == 16:
        return QuantParams.covering(low, high, bits)
    step = float(_exact_steps(values.reshape(-1, 1), np.array([high - low]), 255)[0])
    return QuantParams(float(np.float32(step)), min(round(-low / step), 255))


def layer_parameters(
    weights: Array,
    bias: np.ndarray,
    input_scale: float,
    dtype: DType,
    per_channel: bool,
    trained: bool,
    preset: Quantization | None,
) -> tuple[Quantization, Quantization]:
    """Of the weights and the bias. A channel whose bias would overflow gets coarser weights."""
    min_scales = np.abs(bias) / input_scale / (2**40 if dtype == dtypes.int16 else 2**30)
    if preset is not None and (preset.scale >= min_scales).all():
        own = preset
    elif preset is not None and preset.axis is not None:
        own = preset._replace(scale=np.maximum(preset.scale, min_scales).astype(np.float32))
    elif dtype == dtypes.uint8:
        own = params_of(weights.value, trained).at_least(float(min_scales.max())).quantization(dtype)
    else:
        own = symmetric(weights.value, weights.rank - 1 if per_channel else None, trained)
        own = own._replace(
            scale=np.maximum(own.scale, min_scales if per_channel else min_scales.max()).astype(np.float32)
        )
    steps = own.scale * np.float32(input_scale)
    return own, Quantization(steps, np.zeros(len(steps), int), None if own.axis is None else 0)
