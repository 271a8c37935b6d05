"""Which operators and arrays a graph needs, and for how long."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from toco_py.analysis.dataflow import reachable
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


def live_loop_variables(condition: Graph, body: Graph, read: Sequence[int]) -> list[int]:
    """The positions of the variables that the condition, an effect, or those at `read` after the loop depend on."""
    tested = set(condition.outputs).union(*(operator.inputs for operator in condition.operators))
    following = dict(zip(body.inputs, body.outputs))
    roots = [body.inputs[at] for at in read]
    roots += [x for x, same in zip(following, condition.inputs) if same in tested]
    roots += [x for operator in body.operators if operator.op.has_effects for x in operator.inputs]
    needed = reachable(roots, lambda x: [following[x]] if x in following else x.producer.inputs if x.producer else ())
    return [at for at, x in enumerate(following) if x in needed]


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
