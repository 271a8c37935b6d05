"""Undoes the cutting of a tensor into steps, which unrolling leaves between two layers."""

from __future__ import annotations

from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.shapes import before_reshaping
from toco_py.ops.slicing import Concat, Slice
from toco_py.passes.rewriter import Rules

rejoinings = Rules()


def step_of(y: Array) -> tuple[Array, int, int] | None:
    """x, an axis and an index, if y holds x's elements at that index of an axis which only axes of size 1 precede."""
    cut = before_reshaping(y).made_by(Slice)
    if cut is None or not (x := cut.inputs[0]).is_static or not cut.inputs[1].constant:
        return None
    axis = next((at for at, size in enumerate(x.shape) if size != 1), 0)
    is_step = cut.outputs[0].shape == (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    return (x, axis, int(cut.inputs[1].value[axis])) if is_step else None


@rejoinings(Concat)
def join_steps(b: Builder, op: Concat, *parts: Array) -> Array | None:
    """Neighbouring steps of one tensor, forwards or backwards."""
    steps = [step for part in parts if (step := step_of(part))]
    if len(steps) < len(parts) or len({x for x, _, _ in steps}) > 1 or set(parts[0].shape[: op.axis]) - {1}:
        return None
    (x, axis, _), indices = steps[0], [index for _, _, index in steps]
    forwards = list(range(min(indices), min(indices) + len(indices)))
    if indices not in (forwards, forwards[::-1]):
        return None
    whole = b.narrow(x, axis, forwards[0], len(forwards))
    return b.reshape(whole if indices == forwards else b.reverse(whole, axis), Array(*op.infer(*parts)).static_shape)
