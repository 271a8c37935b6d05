"""Removes variables that no output depends on, such as counters and the seeds of layers that are off."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from toco_py.analysis.dataflow import reachable
from toco_py.analysis.liveness import live_operators
from toco_py.ir.model import Array, Graph, Model, Operator
from toco_py.ops.state import AssignVariable, ReadVariable, Variable
from toco_py.passes.rewriter import each_graph


def without_dead_state(model: Model) -> Model:
    """An assignment outside loops and branches stays only if a live operator, in any signature, reads its variable."""
    roots: list[Operator | Variable] = [x for signature in model for x in _producers(signature.graph.outputs)]
    assignments: dict[Variable, list[Operator]] = defaultdict(list)
    for operator in (operator for signature in model for operator in signature.graph.operators):
        if isinstance(operator.op, AssignVariable):
            assignments[operator.op.variable].append(operator)
        elif operator.op.has_effects:
            roots.append(operator)
        roots += [read.op.variable for graph in operator.op.subgraphs for read in graph.find(ReadVariable)]

    def needs(node: Operator | Variable) -> Iterable[Operator | Variable]:
        if isinstance(node, Variable):
            return assignments[node]
        return [node.op.variable] if isinstance(node.op, ReadVariable) else _producers(node.inputs)

    is_live = reachable(roots, needs).__contains__
    return each_graph(model, lambda g: Graph(g.inputs, g.outputs, live_operators(g.operators, g.outputs, is_live)))


def _producers(arrays: Iterable[Array]) -> list[Operator]:
    return [x.producer for x in arrays if x.producer]
