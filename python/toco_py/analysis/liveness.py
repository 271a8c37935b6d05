"""Which operators and arrays a graph needs, and for how long."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from toco_py.ir.model import Array, Graph, Operator


def live_operators(
    operators: Sequence[Operator], outputs: Iterable[Array], is_root: Callable[[Operator], bool] | None = None
) -> list[Operator]:
    """In order, the roots and the operators that they or `outputs` need. By default, effects are the roots."""
    needed, live = set(outputs), []
    for operator in reversed(operators):
        if not needed.isdisjoint(operator.outputs) or (is_root(operator) if is_root else operator.op.has_effects):
            needed.update(operator.inputs)
            live.append(operator)
    return live[::-1]


def pruned(graph: Graph, outputs: Sequence[int]) -> Graph:
    """The part of the graph that gives the outputs at these positions."""
    if len(outputs) == len(graph.outputs):
        return graph
    results = [graph.outputs[at] for at in outputs]
    return Graph(graph.inputs, results, live_operators(graph.operators, results))


def reader_counts(graph: Graph) -> Counter[Array]:
    """How many operands each array is. Being among the graph's outputs counts once."""
    counts = Counter([x for operator in graph.operators for x in operator.inputs])
    counts.update(set(graph.outputs))
    return counts


def last_readers(graph: Graph) -> dict[Array, Operator]:
    """The operator after which each array can be freed. The graph's outputs have none."""
    last = {x: operator for operator in graph.operators for x in operator.inputs}
    for y in graph.outputs:
        last.pop(y, None)
    return last
