"""Recurrent layers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from toco_py.ir import dims
from toco_py.ir.dtypes import int32
from toco_py.ir.model import Array, Type
from toco_py.ir.op import ALL, Op
from toco_py.ops.control import while_loop
from toco_py.ops.operands import common_dtype, require
from toco_py.ops.slicing import UpdateSlice

if TYPE_CHECKING:
    from toco_py.ops.builder import Builder

Step = Callable[..., tuple[Sequence[Array], Sequence[Array]]]  # (x, *states) -> (outputs, states)


def scan(
    b: Builder, step: Step, xs: Array, states: Sequence[Array], shapes: Sequence[Any], length: Array | None = None
) -> tuple[Sequence[Array], Sequence[Array]]:
    """The outputs of `step` along the first axis, and the last states. Outputs have `shapes`; past `length`, 0."""
    steps, count = b.dim(xs, 0), len(states)

    def body(time: Array, *variables: Array) -> list[Array]:
        outputs, following = step(b.gather(xs, time), *variables[:count])
        written = [
            b.emit(UpdateSlice(), rows, b.expand_dims(y, 0), b.vector([time] + [0] * y.rank))
            for rows, y in zip(variables[count:], outputs)
        ]
        return [time + 1, *following, *written]

    initial = [b.constant(0, int32), *states, *(b.full([steps, *shape], 0, xs.dtype) for shape in shapes)]
    final = while_loop(b, lambda time, *_: time < (length or steps), body, initial, [x.shape for x in initial])
    return final[1 + count :], final[1 : 1 + count]


class Recurrent(Op):
    """One of TFLite's recurrent layers. Weights are [outputs, inputs], and sequences are [time, batch, features]."""

    data = ALL
    foldable = False


def _check_shapes(operands: Sequence[tuple[Array | None, dims.Shape]]) -> None:
    for x, shape in operands:
        if x is not None:
            require(dims.compatible(x.shape, shape), f"an operand is {x}, but must have the shape {dims.show(shape)}")


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return (np.tanh(x / 2) + 1) / 2


class SequenceRnn(Recurrent):
    def infer(self, xs: Array, weights: Array, recurrent: Array, bias: Array, state: Array) -> Type:
        (time, batch, features), units = xs.shape, weights.shape[0]
        _check_shapes(
            [(weights, (units, features)), (recurrent, (units, units)), (bias, (units,)), (state, (batch, units))]
        )
        return common_dtype(xs, weights, recurrent, bias, state), (time, batch, units)

    def evaluate(
        self, xs: np.ndarray, weights: np.ndarray, recurrent: np.ndarray, bias: np.ndarray, state: np.ndarray
    ) -> np.ndarray:
        ys = xs @ weights.T + bias
        for y in ys:
            state = y[...] = np.tanh(y + state @ recurrent.T)
        return ys

    def expand(self, b: Builder, xs: Array, weights: Array, recurrent: Array, bias: Array, state: Array) -> Array:
        def step(x: Array, state: Array) -> tuple[list[Array], list[Array]]:
            y = b.tanh(b.matmul(x, weights, transpose_y=True) + bias + b.matmul(state, recurrent, transpose_y=True))
            return [y], [y]

        return scan(b, step, xs, [state], [b.dims(state)])[0][0]


class SequenceLstm(Recurrent):
    """The operands fill `slots` of TFLite's twenty.

    0 is the data. From 1, 5 and 12 follow the weights, recurrent weights and biases of the input, forget, cell and
    output gates; from 9 the peepholes of the input, forget and output gates. 16 and 17 project the output. 18 and 19
    are the first output and the first cell. Without an input gate, one minus the forget gate stands for it.
    """

    slots: tuple[int, ...]

    def filled(self, operands: Sequence[Any]) -> list[Any]:
        given = dict(zip(self.slots, operands))
        return [given.get(slot) for slot in range(20)]

    def infer(self, *operands: Array) -> Type:
        slot, given = self.filled(operands), set(self.slots)
        required = {0, 2, 3, 4, 6, 7, 8, 13, 14, 15, 18, 19}
        required |= {1, 5, 12} if given & {1, 5, 9, 12} else set()
        required |= {10, 11} | ({9} if 1 in given else set()) if given & {9, 10, 11} else set()
        required |= {16} if 17 in given else set()
        require(required <= given, f"the inputs {sorted(required - given)} are missing")
        (time, batch, features), units = slot[0].shape, slot[4].shape[0]
        size = slot[16].shape[0] if slot[16] else units
        shapes = [(units, features)] * 4 + [(units, size)] * 4 + [(units,)] * 7
        _check_shapes(list(zip(slot[1:], [*shapes, (size, units), (size,), (batch, size), (batch, units)])))
        return common_dtype(*operands), (time, batch, size)

    def _step(self, slot: Sequence[Any], x: Any, y: Any, cell: Any, dense: Any, sigmoid: Any, tanh: Any) -> Any:
        """The next output and cell, for NumPy's arrays or the builder's."""

        def gate(index: int, peephole: Any = None) -> Any:
            total = dense(x, slot[1 + index]) + dense(y, slot[5 + index]) + slot[12 + index]
            return total if peephole is None else total + cell * peephole

        forget = sigmoid(gate(1, slot[10]))
        cell = forget * cell + (1 - forget if slot[1] is None else sigmoid(gate(0, slot[9]))) * tanh(gate(2))
        output = sigmoid(gate(3, slot[11])) * tanh(cell)
        output = output if slot[16] is None else dense(output, slot[16])
        return output if slot[17] is None else output + slot[17], cell

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        slot = self.filled(operands)
        y, cell = slot[18:]
        ys = np.empty((len(slot[0]), *y.shape), y.dtype)
        for time, x in enumerate(slot[0]):
            y, cell = self._step(slot, x, y, cell, np.inner, _sigmoid, np.tanh)
            ys[time] = y
        return ys

    def expand(self, b: Builder, *operands: Array) -> Array:
        slot = self.filled(operands)

        def step(x: Array, y: Array, cell: Array) -> tuple[list[Array], list[Array]]:
            y, cell = self._step(slot, x, y, cell, lambda x, w: b.matmul(x, w, transpose_y=True), b.sigmoid, b.tanh)
            return [y], [y, cell]

        return scan(b, step, slot[0], slot[18:], [b.dims(slot[18])])[0][0]


class Svdf(Recurrent):
    """One step. The memory, [batch, filters, steps], holds each filter's latest results; gives the next one too."""

    rank: int  # the number of filters that add up to one output

    def infer(self, x: Array, features: Array, times: Array, bias: Array, memory: Array) -> list[Type]:
        (batch, inputs), (filters, steps) = x.shape, times.static_shape
        require(self.rank > 0 and filters % self.rank == 0, f"rank {self.rank} does not divide {filters} filters")
        units = filters // self.rank
        _check_shapes([(features, (filters, inputs)), (bias, (units,)), (memory, (batch, filters, steps))])
        return [(common_dtype(x, features, times, bias, memory), (batch, units)), memory.type]

    def evaluate(
        self, x: np.ndarray, features: np.ndarray, times: np.ndarray, bias: np.ndarray, memory: np.ndarray
    ) -> list[np.ndarray]:
        memory = np.concatenate([memory[..., 1:], (x @ features.T)[..., None]], 2)
        return [(memory * times).reshape(len(x), len(bias), -1).sum(2) + bias, memory]

    def expand(self, b: Builder, x: Array, features: Array, times: Array, bias: Array, memory: Array) -> list[Array]:
        latest = b.expand_dims(b.matmul(x, features, transpose_y=True), 2)
        memory = b.concat([b.narrow(memory, 2, 1, -1), latest], 2)
        return [b.sum(b.reshape(memory * times, [b.dim(x, 0), b.dim(bias, 0), -1]), [2]) + bias, memory]
