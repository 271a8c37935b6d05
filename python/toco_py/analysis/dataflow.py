"""What values are computed from, and what is computed from them.

`upstream` and `downstream` follow values into branches, round loops and through variables. `ancestors` and
`descendants` stay in one graph, and take a loop or a conditional as one operator.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeAlias, TypeVar

from toco_py.ir.model import Array, Graph, Operator
from toco_py.ir.op import Flow

Follows: TypeAlias = "Callable[[Operator, Array], object]"  # whether to follow this operand through this operator
Node = TypeVar("Node", bound=Hashable)


def reachable(starts: Iterable[Node], neighbours: Callable[[Node], Iterable[Node]]) -> set[Node]:
    """The starts, and every node that a path leads to from one of them."""
    found: set[Node] = set()
    pending = list(starts)
    while pending:
        node = pending.pop()
        if node not in found:
            found.add(node)
            pending += neighbours(node)
    return found


def upstream(arrays: Iterable[Array], operators: Iterable[Operator], follows: Follows) -> set[Array]:
    """The arrays, and all that they are computed from. `operators` includes those of subgraphs."""
    return _along(arrays, _flows(operators, follows))


def downstream(arrays: Iterable[Array], operators: Iterable[Operator], follows: Follows) -> set[Array]:
    """The arrays, and all that is computed from them."""
    return _along(arrays, ((source, target) for target, source in _flows(operators, follows)))


def ancestors(arrays: Iterable[Array], follows: Callable[[Array], object] = lambda x: True) -> set[Operator]:
    """The operators that the arrays are computed by. The search stops at an array that `follows` rejects."""

    def producers(operands: Iterable[Array]) -> list[Operator]:
        return [x.producer for x in operands if x.producer and follows(x)]

    return reachable(producers(arrays), lambda operator: producers(operator.inputs))


def descendants(
    graph: Graph, arrays: Iterable[Array], follows: Callable[[Operator], object] = lambda operator: True
) -> list[Operator]:
    """In order, the operators that depend on the arrays. The search stops at an operator that `follows` rejects."""
    reached, found = set(arrays), []
    for operator in graph.operators:
        if not reached.isdisjoint(operator.inputs) and follows(operator):
            reached.update(operator.outputs)
            found.append(operator)
    return found


def _along(arrays: Iterable[Array], edges: Iterable[Flow]) -> set[Array]:
    starts: list[Hashable] = list(arrays)
    neighbours: dict[Hashable, list[Hashable]] = defaultdict(list)
    for start, end in edges if starts else ():
        neighbours[start].append(end)
    return {x for x in reachable(starts, neighbours.__getitem__) if isinstance(x, Array)}


def _flows(operators: Iterable[Operator], follows: Follows) -> Iterator[Flow]:
    for operator in operators:
        flows = operator.op.flows(operator.inputs, operator.outputs)
        if flows is None:
            flows = ((y, x) for y in operator.outputs for x in operator.inputs if follows(operator, x))
        yield from flows
