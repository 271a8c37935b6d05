"""Bins of equal width."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from toco_py.ir import dtypes
from toco_py.ir.model import Array, Type
from toco_py.ir.op import Op

if TYPE_CHECKING:
    from toco_py.ops.builder import Builder


class HistogramBin(Op):
    """Which of `count` bins from `low` to `high` each value is in. Rounding in float64 decides at the edges."""

    def infer(self, values: Array, low: Array, high: Array, count: Array) -> Type:
        return dtypes.int32, values.shape

    def evaluate(self, values: np.ndarray, low: np.ndarray, high: np.ndarray, count: np.ndarray) -> np.ndarray:
        values, low, high = (x.astype(np.float64) for x in (values, low, high))
        return np.minimum((values.clip(low, high) - low) / (high / count - low / count), count - 1)

    def in_float64(self, b: Builder, values: Array, low: Array, high: Array, count: Array) -> Array:
        values = b.minimum(b.maximum(values, low), high)
        values, low, high, bins = (b.cast(x, dtypes.float64) for x in (values, low, high, count))
        return b.minimum(b.cast((values - low) / (high / bins - low / bins), dtypes.int32), count - 1)

    def expand(self, b: Builder, values: Array, low: Array, high: Array, count: Array) -> Array:
        """Integers are subtracted before they are cast, so that a narrow range of large ones keeps its digits."""
        exact = dtypes.float32 if dtypes.is_float(values.dtype) else dtypes.int64
        values, low, high = (b.cast(x, exact) for x in (values, low, high))
        offsets, span = (b.cast(x - low, dtypes.float32) for x in (b.minimum(b.maximum(values, low), high), high))
        return b.minimum(b.cast(offsets * b.cast(count, dtypes.float32) / span, dtypes.int32), count - 1)
