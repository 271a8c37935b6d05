"""Recurrent layers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from toco_py.ir.dtypes import int32
from toco_py.ir.model import Array
from toco_py.ops.control import while_loop
from toco_py.ops.slicing import UpdateSlice

if TYPE_CHECKING:
    from toco_py.ops.builder import Builder

Step = Callable[..., tuple[Sequence[Array], Sequence[Array]]]  # (x, *states) -> (outputs, states)


def scan(
    b: Builder, step: Step, xs: Array, states: Sequence[Array], shapes: Sequence[Any], length: Array | None = None
) -> tuple[Sequence[Array], Sequence[Array]]:
    """The outputs of `step` along the first axis, and the last states. Outputs have `shapes`, and are 0 past `length`."""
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
