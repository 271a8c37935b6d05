"""Ops at the border between real numbers and their stored forms.

In a quantised model every op keeps its meaning in real numbers; `Array.quantization` says how those are stored.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from toco_py.ir import dtypes
from toco_py.ir.model import Array, Type
from toco_py.ir.op import Op
from toco_py.ops.elementwise import Unary
from toco_py.ops.linear import Dense


class FakeQuant(Unary):
    """To the nearest of `scale` times `lowest` ... `highest`: a range that training chose, kept for the quantiser."""

    scale: float
    lowest: int
    highest: int
    foldable = False

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(np.floor(x / self.scale + 0.5).clip(self.lowest, self.highest) * self.scale)


class Requantize(Unary):
    """The same real numbers in another stored form: it quantises, dequantises, rescales or widens float16."""

    foldable = False

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x


class Tabulated(Unary):
    """Any function of one number, which is written as a table with an entry for each stored value."""

    function: Callable[[np.ndarray], np.ndarray]

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return self.function(x)


class QuantizedLookup(Op):
    """The rows of a quantised matrix that a vector names, as floats."""

    def infer(self, table: Array, indices: Array) -> Type:
        return dtypes.float32, indices.shape + table.shape[1:]

    def evaluate(self, table: np.ndarray, indices: np.ndarray) -> np.ndarray:
        return table.take(indices, 0)


def rounded_dynamically(layer: Op, data: np.ndarray) -> np.ndarray:
    """As a layer with integer weights rounds float data: to 8 bits over the range of each row, or of each image."""
    axes = -1 if isinstance(layer, Dense) else tuple(range(1, data.ndim))
    low, high = data.min(axes, keepdims=True, initial=0), data.max(axes, keepdims=True, initial=0)
    step = np.maximum((high - low) / 255, 1e-30)
    return np.asarray(np.rint(data / step) * step)
