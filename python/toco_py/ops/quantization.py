"""Ops at the border between real numbers and their stored forms.

In a quantised model every op keeps its meaning in real numbers; `Array.quantization` says how those are stored.
"""

from __future__ import annotations

import numpy as np

from toco_py.ops.elementwise import Unary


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
