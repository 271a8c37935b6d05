"""Recovers the scales of weights that were rounded before the export, from their values."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from toco_py.ir import dtypes
from toco_py.ir.model import Quantization
from toco_py.quantize import scales

TOLERANCE = 2e-3  # in steps
BLOCK_TOLERANCE = 0.08  # weights that were widened in bfloat16 are off by this much
BLOCK_SIZES = (256, 128, 64, 32, 16)


class Blocks(NamedTuple):
    """matrix = 4-bit levels times a scale, plus an offset, for each block of rows in each column."""

    size: int
    steps: np.ndarray  # [blocks, columns]
    offsets: np.ndarray


def _errors(weights: np.ndarray, quantization: Quantization) -> np.ndarray:
    """The largest for each scale, in steps."""
    errors = abs(quantization.real(quantization.stored(weights, dtypes.int8)) - weights)
    axes = tuple(axis for axis in range(weights.ndim) if axis != quantization.axis)
    return np.asarray(errors.max(axes) / quantization.scale)


def symmetric_grid(weights: np.ndarray, channel_axis: int | None, allows_int4: bool) -> Quantization | None:
    """With as few bits and as few scales as hold the weights exactly."""
    if not np.isfinite(weights).all():
        return None
    for bits in (4, 8) if allows_int4 else (8,):
        for axis in dict.fromkeys([None, channel_axis]):
            found = scales.symmetric(weights, axis, True, 2 ** (bits - 1) - 1)._replace(bits=bits)
            is_off = _errors(weights, found) > TOLERANCE
            if bits == 4 and is_off.any():  # the largest of some channels may be -8
                found = found._replace(
                    scale=np.where(is_off, scales.symmetric(weights, axis, True, 8).scale, found.scale)
                )
                is_off = _errors(weights, found) > TOLERANCE
            if not is_off.any():
                return found
    return None


def asymmetric_grid(weights: np.ndarray) -> Quantization | None:
    if not np.isfinite(weights).all():
        return None
    found = scales.params_of(weights, trained=True).quantization(dtypes.int8)
    return found if _errors(weights, found) <= TOLERANCE else None


def in_blocks(matrix: np.ndarray, size: int) -> np.ndarray:
    """[blocks, size, columns], filled up with zeros."""
    return np.pad(matrix, [(0, -len(matrix) % size), (0, 0)]).reshape(-1, size, matrix.shape[1])


def block_grid(matrix: np.ndarray) -> Blocks | None:
    """With the largest blocks that have 16 evenly spaced levels each, as Keras's `quantize("int4")` leaves them."""
    if not np.isfinite(matrix).all():
        return None
    whole = len(matrix) + len(matrix) % 2
    for size in (whole, *(size for size in BLOCK_SIZES if size < len(matrix))):
        if _fitted(in_blocks(matrix[:, :8], size)) and (found := _fitted(in_blocks(matrix, size))):
            return found
    return None


def _fitted(blocks: np.ndarray) -> Blocks | None:
    lines = blocks.swapaxes(1, 2).reshape(-1, blocks.shape[1])
    lows = lines.min(1, initial=0)
    spans = np.maximum(lines.max(1, initial=0) - lows, scales.MIN_SCALE)
    steps, pending = spans.copy(), np.arange(len(lines))
    for count in range(15, 0, -1):
        steps[pending] = spans[pending] / count
        levels = lines[pending] / steps[pending, None]
        pending = pending[abs(levels - np.rint(levels)).max(1) > BLOCK_TOLERANCE]
        if not pending.size:
            offsets = (np.rint(lows / steps) + 8) * steps
            return Blocks(blocks.shape[1], steps.reshape(len(blocks), -1), offsets.reshape(len(blocks), -1))
    return None
