"""The plain LSTM layer, which runtimes for microcontrollers have as one kernel."""

from __future__ import annotations

import numpy as np

from toco_py.ir.model import Array, Type
from toco_py.ops.activations import Sigmoid
from toco_py.ops.sequences import Recurrent

GATES = 4  # input, forget, cell and output, in this order


class Lstm(Recurrent):
    """Operands: the sequences, then each gate's weights, recurrent weights and bias. Both states start from zero.

    The second output is the cell's largest magnitude. No kernel computes it: it tells the quantiser the cell's range.
    """

    time_major: bool

    def infer(self, xs: Array, *parameters: Array) -> list[Type]:
        return [(xs.dtype, (*xs.shape[:2], parameters[0].shape[0])), (xs.dtype, ())]

    def evaluate(self, xs: np.ndarray, *parameters: np.ndarray) -> list[np.ndarray]:
        weights, recurrent, bias = (np.concatenate(parameters[at : at + GATES]) for at in range(0, 3 * GATES, GATES))
        steps, sigmoid = (xs if self.time_major else xs.swapaxes(0, 1)) @ weights.T + bias, Sigmoid().evaluate
        ys = np.zeros((len(steps) + 1, steps.shape[1], recurrent.shape[1]), xs.dtype)
        cells = np.zeros_like(ys)
        for time, step in enumerate(steps):
            admitted, kept, candidate, shown = np.split(step + ys[time] @ recurrent.T, GATES, 1)
            cells[time + 1] = sigmoid(kept) * cells[time] + sigmoid(admitted) * np.tanh(candidate)
            ys[time + 1] = sigmoid(shown) * np.tanh(cells[time + 1])
        return [ys[1:] if self.time_major else ys[1:].swapaxes(0, 1), np.abs(cells).max()]
