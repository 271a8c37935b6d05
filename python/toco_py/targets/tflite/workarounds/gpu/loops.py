"""A loop's lists get the rank that the accelerator can update, outside the loop, where the reshapes run once."""

from __future__ import annotations

from toco_py.ir.model import Array
from toco_py.targets.tflite.subgraph import Subgraph
from toco_py.targets.tflite.views import drop_unit_axes, like, with_unit_axes
from toco_py.targets.tflite.workarounds.gpu.layout import MAX_RANK
from toco_py.targets.tflite.workarounds.gpu.movement import padded_start


def carry_lists_in_rank_4(subgraphs: list[Subgraph]) -> list[Subgraph]:
    result = [subgraph.copied() for subgraph in subgraphs]
    for w in result:  # a loop comes before its body
        if any(operator.code == "WHILE" for operator in w.operators):
            _widen_loops(w, result)
    return result


def _widen_loops(w: Subgraph, subgraphs: list[Subgraph]) -> None:
    old, w.operators = w.copied(), []
    for builtin in w.following(old):
        if builtin.code != "WHILE":
            w.keep(builtin)
            continue
        condition, body = (subgraphs[builtin.int_option(f"{part}_subgraph_index")] for part in ("cond", "body"))
        outputs = builtin.outputs
        operands, results = list(builtin.inputs), list(outputs)
        lists = [at for at, x in enumerate(operands) if x and x.shape == body.inputs[at].shape and _widen(body, at)]
        for at in lists:
            _widen_input(condition, at)
            x = operands[at]
            assert x is not None
            operands[at], results[at] = with_unit_axes(w, x, MAX_RANK - x.rank), _in_rank_4(outputs[at])
        w.append(builtin.replace(operands), results)
        for at in lists:
            drop_unit_axes(w, results[at], outputs[at])


def _in_rank_4(x: Array) -> Array:
    return like(x, (*[1] * (MAX_RANK - x.rank), *x.shape))


def _is_read(w: Subgraph, x: Array) -> bool:
    return x in w.outputs or any(x in builtin.inputs for builtin in w.operators)


def _widen_input(w: Subgraph, at: int, wide: Array | None = None) -> None:
    x = w.inputs[at]
    w.inputs[at] = wide or _in_rank_4(x)
    if _is_read(w, x):
        later, w.operators = w.operators, []
        drop_unit_axes(w, w.inputs[at], x)
        w.operators += later


def _widen(body: Subgraph, at: int) -> bool:
    """If the body does one update to a variable, give both rank 4."""
    x, y = body.inputs[at], body.outputs[at]
    if x.rank >= MAX_RANK:
        return False
    updates = (i for i, op in enumerate(body.operators) if op.code == "DYNAMIC_UPDATE_SLICE" and op.outputs[0] is y)
    index = next(updates, None)
    if index is None:
        return False
    builtin = body.operators[index]
    rows, update, start = builtin.inputs
    if rows is not x or update is None or start is None or start.constant:
        return False
    later, body.operators = body.operators[index + 1 :], body.operators[:index]
    wide, body.origin = _in_rank_4(x), builtin.origin
    inputs = [wide, with_unit_axes(body, update, MAX_RANK - x.rank), padded_start(body, start, MAX_RANK)]
    body.outputs[at] = body.add(builtin.replace(inputs), _in_rank_4(y))
    if y in body.outputs or any(y in other.inputs for other in later):
        drop_unit_axes(body, body.outputs[at], y)
    body.operators += later
    _widen_input(body, at, wide)
    return True
