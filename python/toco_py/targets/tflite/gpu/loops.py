"""A loop's lists get the rank that the accelerator can update, outside the loop, where the reshapes run once."""

from __future__ import annotations

from toco_py.ir.model import Array
from toco_py.targets.tflite.gpu.layout import MAX_RANK
from toco_py.targets.tflite.gpu.operators import padded_start
from toco_py.targets.tflite.subgraph import Subgraph
from toco_py.targets.tflite.views import drop_unit_axes, like, with_unit_axes


def carry_lists_in_rank_4(w: Subgraph) -> None:
    steps, w.steps = w.steps, []
    for builtin, outputs in steps:
        if builtin.code != "WHILE":
            w.steps.append((builtin, outputs))
            continue
        condition, body = (w.model.subgraphs[builtin.options[f"{part}_subgraph_index"]] for part in ("cond", "body"))
        operands, results = list(builtin.inputs), list(outputs)
        lists = [at for at, x in enumerate(operands) if x and x.shape == body.inputs[at].shape and _widen(body, at)]
        for at in lists:
            _widen_input(condition, at)
            x = operands[at]
            assert x is not None
            operands[at], results[at] = with_unit_axes(w, x, MAX_RANK - x.rank), _in_rank_4(outputs[at])
        builtin.inputs = operands
        w.add(builtin, *results)
        for at in lists:
            drop_unit_axes(w, results[at], outputs[at])


def _in_rank_4(x: Array) -> Array:
    return like(x, (*[1] * (MAX_RANK - x.rank), *x.shape))


def _is_read(w: Subgraph, x: Array) -> bool:
    return x in w.outputs or any(x in builtin.inputs for builtin, _ in w.steps)


def _widen_input(w: Subgraph, at: int, wide: Array | None = None) -> None:
    x = w.inputs[at]
    w.inputs[at] = wide or _in_rank_4(x)
    if _is_read(w, x):
        steps, w.steps = w.steps, []
        drop_unit_axes(w, w.inputs[at], x)
        w.steps += steps


def _widen(body: Subgraph, at: int) -> bool:
    """If the body does one update to a variable, give both rank 4."""
    x, y = body.inputs[at], body.outputs[at]
    if x.rank >= MAX_RANK:
        return False
    updates = (i for i, (op, ys) in enumerate(body.steps) if op.code == "DYNAMIC_UPDATE_SLICE" and ys[0] is y)
    index = next(updates, None)
    if index is None:
        return False
    builtin = body.steps[index][0]
    rows, update, start = builtin.inputs
    if rows is not x or update is None or start is None or start.constant:
        return False
    later, body.steps = body.steps[index + 1 :], body.steps[:index]
    wide = _in_rank_4(x)
    builtin.inputs = [wide, with_unit_axes(body, update, MAX_RANK - x.rank), padded_start(body, start, MAX_RANK)]
    body.outputs[at] = body.add(builtin, _in_rank_4(y))
    if y in body.outputs or any(y in other.inputs for other, _ in later):
        drop_unit_axes(body, body.outputs[at], y)
    body.steps += later
    _widen_input(body, at, wide)
    return True
