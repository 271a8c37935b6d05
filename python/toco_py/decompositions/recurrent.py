"""Recurrent layers as loops over time."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from toco_py.decompositions import decomposes
from toco_py.ir.dims import Dim
from toco_py.ir.dtypes import int32
from toco_py.ir.model import Array, Size
from toco_py.ops.builder import Builder
from toco_py.ops.control import while_loop
from toco_py.ops.sequences import SequenceLstm, SequenceRnn, Svdf
from toco_py.ops.shapes import BroadcastTo
from toco_py.ops.slicing import UpdateSlice

Step = Callable[..., tuple[Sequence[Array], Sequence[Array]]]  # (x, *states) -> (outputs, states)


def before_broadcast(x: Array) -> Array:
    return fill.inputs[0] if (fill := x.made_by(BroadcastTo)) else x


def are_all_whole(lengths: Array, steps: Dim) -> bool:
    """Whether every length is known to be the number of steps, as where Keras has no mask."""
    length = before_broadcast(lengths)
    return length.is_static and set(length.elements()) == {steps}


def scan(
    b: Builder,
    step: Step,
    xs: Array,
    states: Sequence[Array],
    shapes: Sequence[Sequence[Size]],
    length: Array | None = None,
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


@decomposes(SequenceRnn)
def sequence_rnn(
    b: Builder, op: SequenceRnn, xs: Array, weights: Array, recurrent: Array, bias: Array, state: Array
) -> Array:
    def step(x: Array, state: Array) -> tuple[list[Array], list[Array]]:
        y = b.tanh(b.matmul(x, weights, transpose_y=True) + bias + b.matmul(state, recurrent, transpose_y=True))
        return [y], [y]

    return scan(b, step, xs, [state], [b.dims(state)])[0][0]


@decomposes(SequenceLstm)
def sequence_lstm(b: Builder, op: SequenceLstm, *operands: Array) -> Array:
    slot = op.by_slot(operands)

    def step(x: Array, y: Array, cell: Array) -> tuple[list[Array], list[Array]]:
        y, cell = op.step(slot, x, y, cell, lambda x, w: b.matmul(x, w, transpose_y=True), b.sigmoid, b.tanh)
        return [y], [y, cell]

    return scan(b, step, slot[0], [slot[18], slot[19]], [b.dims(slot[18])])[0][0]


@decomposes(Svdf)
def svdf(b: Builder, op: Svdf, x: Array, features: Array, times: Array, bias: Array, memory: Array) -> list[Array]:
    latest = b.expand_dims(b.matmul(x, features, transpose_y=True), 2)
    memory = b.concat([b.narrow(memory, 2, 1, -1), latest], 2)
    return [b.sum(b.reshape(memory * times, [b.dim(x, 0), b.dim(bias, 0), -1]), [2]) + bias, memory]
