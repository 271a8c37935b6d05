"""Removes from a loop the checks of list indices that its counters and its condition prove to be in range."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from toco_py.ir import dims, dtypes
from toco_py.ir.dims import Dim
from toco_py.ir.model import Array, Graph, Operator
from toco_py.ops import control
from toco_py.ops.elementwise import Add, And, Cast, Less, LessEqual, Maximum, Minimum, Sub
from toco_py.ops.indexing import CheckIndex
from toco_py.ops.shapes import Reshaping

MAX_SEARCH_DEPTH = 8
_INDEX_TYPES = {dtypes.int32, dtypes.int64}


def drop_proven_checks(loop: Operator[control.While]) -> None:
    """Edits the body in place, so call it only on a loop that was just traced and is not yet in a graph."""
    if any(type(operator.op) is CheckIndex for operator in loop.op.body.walk()):
        _RangeAnalysis().visit_loop(loop, [])


class _RangeAnalysis:
    """Models integer scalars as symbolic expressions. A fact is an expression known not to be negative."""

    def __init__(self) -> None:
        self.terms: dict[Array, Dim] = {}
        self.captured: dict[Array, Array] = {}  # the outer array behind a subgraph's input

    def visit_loop(self, loop: Operator[control.While], outer_facts: Sequence[Dim]) -> None:
        condition, body = loop.op.subgraphs
        count, iteration, facts = len(body.outputs), dims.fresh(), list(outer_facts)
        for graph in (condition, body):
            self.captured.update(zip(graph.inputs[count:], loop.inputs[count:]))
        for tested, x, following, initial in zip(condition.inputs, body.inputs, body.outputs, loop.inputs):
            if x.dtype in _INDEX_TYPES and x.size == 1:
                stride = _RangeAnalysis().difference(following, x)
                if type(stride) is int:
                    self.terms[x] = self.term(initial) + stride * iteration
                    facts.append(abs(stride) * iteration)
                self.terms[tested] = self.term(x)
        self.visit(body, [*facts, *self.implied_by(condition.outputs[0])])

    def visit(self, graph: Graph, facts: Sequence[Dim]) -> None:
        proven: dict[Array, Array] = {}
        for operator in graph.operators:
            if isinstance(operator.op, CheckIndex) and self.is_in_range(operator, facts):
                proven[operator.outputs[0]] = proven.get(operator.inputs[0], operator.inputs[0])
            elif loop := operator.of(control.While):
                self.visit_loop(loop, facts)
            elif isinstance(operator.op, control.If):
                for branch in operator.op.subgraphs:
                    self.captured.update(zip(branch.inputs, operator.inputs[1:]))
                self.visit(operator.op.then_branch, [*facts, *self.implied_by(operator.inputs[0])])
                self.visit(operator.op.else_branch, facts)
        graph.operators = [operator for operator in graph.operators if proven.keys().isdisjoint(operator.outputs)]
        control.substitute(graph, proven)

    def is_in_range(self, check: Operator, facts: Sequence[Dim]) -> bool:
        index, length = check.inputs
        if index.rank:
            return False
        goals = [self.term(index)]
        if length.splat != dtypes.INT32_MAX:
            goals.append(self.difference(length, index) - 1)
        return all(any(type(slack := goal - fact) is int and slack >= 0 for fact in (0, *facts)) for goal in goals)

    def difference(self, x: Array, y: Array) -> Dim:
        return self.term(x) - self.term(y)

    def term(self, x: Array, depth: int = 0) -> Dim:
        x = self.origin(x)
        if x not in self.terms:
            (known,) = x.elements() if x.size == 1 else [None]
            step = x.made_by((Add, Sub))
            if known is None and step and depth < MAX_SEARCH_DEPTH:
                left, right = (self.term(operand, depth + 1) for operand in step.inputs)
                known = left + right if isinstance(step.op, Add) else left - right
            self.terms[x] = dims.fresh() if known is None else known
        return self.terms[x]

    def origin(self, x: Array) -> Array:
        """The same number, before it was captured, reshaped, checked or cast between index types."""
        while True:
            step = x.made_by((Reshaping, CheckIndex, Cast))
            if step and (x.dtype == step.inputs[0].dtype or {x.dtype, step.inputs[0].dtype} <= _INDEX_TYPES):
                x = step.inputs[0]
            elif x in self.captured:
                x = self.captured[x]
            else:
                return x

    def implied_by(self, predicate: Array) -> Iterator[Dim]:
        for part in self.parts(predicate, And):
            test = part.made_by((Less, LessEqual))
            if test and test.inputs[0].dtype in _INDEX_TYPES:
                for low in self.parts(test.inputs[0], Maximum):
                    for high in self.parts(test.inputs[1], Minimum):
                        yield self.difference(high, low) - int(isinstance(test.op, Less))

    def parts(self, x: Array, kind: type[And | Maximum | Minimum]) -> list[Array]:
        """x, and the operands that it combines. `a if p else False`, as a loop with a break has, is an And."""
        found = [self.origin(x)]
        for part in found:
            if len(found) > 2 * MAX_SEARCH_DEPTH:
                break
            if step := part.made_by(kind):
                found += map(self.origin, step.inputs)
            elif kind is And and (choice := part.made_by(control.If)):
                otherwise = choice.op.else_branch.outputs[choice.outputs.index(part)]
                found += [self.origin(choice.inputs[0])] if otherwise.splat is False else []
        return found
