"""Following values through operators, branches, loops and variables."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from toco_py.ir.model import Array, Operator
from toco_py.ops.control import If, While
from toco_py.ops.state import AssignVariable, ReadVariable, Variable

Value = Array | Variable
Passes = Callable[[Operator, Array], object]  # whether to follow this operand through this operator


def upstream(arrays: Iterable[Array], operators: Iterable[Operator], passes: Passes) -> set[Value]:
    """The arrays, and all that they are computed from. `operators` includes those of subgraphs."""
    return _reachable(arrays, (flow for each in operators for flow in _flows(each, passes)))


def downstream(arrays: Iterable[Array], operators: Iterable[Operator], passes: Passes) -> set[Value]:
    """The arrays, and all that is computed from them."""
    return _reachable(arrays, (flow[::-1] for each in operators for flow in _flows(each, passes)))


def _reachable(arrays: Iterable[Array], edges: Iterable[tuple[Value, Value]]) -> set[Value]:
    found: set[Value] = set()
    pending: list[Value] = list(arrays)
    neighbours: dict[Value, list[Value]] = defaultdict(list)
    for start, end in edges if pending else ():
        neighbours[start].append(end)
    while pending:
        value = pending.pop()
        if value not in found:
            found.add(value)
            pending += neighbours[value]
    return found


def _flows(operator: Operator, passes: Passes) -> Iterator[tuple[Value, Value]]:
    """Pairs of a value and one that it is computed from."""
    op = operator.op
    if isinstance(op, ReadVariable):
        yield operator.outputs[0], op.variable
    elif isinstance(op, AssignVariable):
        yield op.variable, operator.inputs[0]
    elif isinstance(op, If):
        for branch in op.subgraphs:
            yield from zip(operator.outputs, branch.outputs)
            yield from zip(branch.inputs, operator.inputs[1:])
    elif isinstance(op, While):
        for readers in (operator.outputs, op.condition.inputs):
            yield from zip(readers, op.body.inputs)
        for writers in (operator.inputs, op.body.outputs):
            yield from zip(op.body.inputs, writers)
    else:
        yield from ((y, x) for y in operator.outputs for x in operator.inputs if passes(operator, x))
