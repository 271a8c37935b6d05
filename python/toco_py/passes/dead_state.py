"""Removes variables that no output depends on, such as counters and the seeds of layers that are off."""

from __future__ import annotations

from toco_py.ir.model import Graph, Model, Operator
from toco_py.ops.state import AssignVariable, ReadVariable, Variable


def without_unseen_state(model: Model) -> Model:
    seen: set[Variable] = set()
    for signature in model:  # loops and branches are not looked into
        inner = (o for outer in signature.graph.operators for graph in outer.op.subgraphs for o in graph.walk())
        seen.update(operator.op.variable for operator in inner if type(operator.op) is ReadVariable)
    while True:
        count = len(seen)
        kept = [_needed(signature.graph, seen) for signature in model]
        if len(seen) == count:
            return [s._replace(graph=Graph(s.graph.inputs, s.graph.outputs, own)) for s, own in zip(model, kept)]


def _needed(graph: Graph, seen: set[Variable]) -> list[Operator]:
    """The operators behind the outputs and the `seen` variables. Adds the variables that those read."""
    read, kept = set(graph.outputs), []
    for operator in reversed(graph.operators):
        op = operator.op
        matters = op.variable in seen if type(op) is AssignVariable else op.has_effects
        if matters or not read.isdisjoint(operator.outputs):
            kept.append(operator)
            read.update(operator.inputs)
            if type(op) is ReadVariable:
                seen.add(op.variable)
    return kept[::-1]
