"""Conditionals and loops. `cond` and `while_loop` build them from Python functions that may read outer arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from toco_py.errors import Unsupported
from toco_py.ir import dims
from toco_py.ir.dims import Shape
from toco_py.ir.model import Array, Graph, Operator, Type
from toco_py.ops.base import Op

if TYPE_CHECKING:
    from toco_py.ops.builder import Builder

Body = Callable[..., Sequence[Array]]


class ControlFlow(Op):
    foldable = False
    pure = False

    @property
    def subgraphs(self) -> Sequence[Graph]:  # type: ignore[override]
        return [value for value in self._key if isinstance(value, Graph)]

    @property
    def has_effects(self) -> bool:  # type: ignore[override]
        return any(operator.op.has_effects for graph in self.subgraphs for operator in graph.operators)


class If(ControlFlow):
    """Operands: a bool scalar, then the inputs of both branches."""

    then_branch: Graph
    else_branch: Graph

    def infer(self, predicate: Array, *captures: Array) -> list[Type]:
        pairs = list(zip(self.then_branch.outputs, self.else_branch.outputs))
        for x, y in pairs:
            _check_interchangeable(x, y, "the two branches give")
        return [(x.dtype, dims.either(x.shape, y.shape)) for x, y in pairs]

    def retrace(self, b: Builder, operator: Operator, operands: Sequence[Array]) -> Sequence[Array]:
        predicate, *captures = operands
        return cond(
            b, predicate, lambda: b.inline(self.then_branch, captures), lambda: b.inline(self.else_branch, captures)
        )


class While(ControlFlow):
    """Operands, and inputs of both subgraphs: the loop variables, then values that never change.

    The body returns the loop variables alone, and so does the op. The condition returns a bool scalar.
    """

    condition: Graph
    body: Graph

    def infer(self, *operands: Array) -> list[Type]:
        variables = self.body.inputs[: len(self.body.outputs)]
        return [(x.dtype, dims.either(x.shape, first.shape)) for x, first in zip(variables, operands)]

    def retrace(self, b: Builder, operator: Operator, operands: Sequence[Array]) -> Sequence[Array]:
        count = len(self.body.outputs)
        initial, captures = operands[:count], operands[count:]
        shapes = [
            tuple(now if size == before else dims.fresh() for size, before, now in zip(x.shape, old.shape, new.shape))
            for x, old, new in zip(self.body.inputs, operator.inputs, initial)
        ]
        return while_loop(
            b,
            lambda *variables: b.inline(self.condition, [*variables, *captures])[0],
            lambda *variables: b.inline(self.body, [*variables, *captures]),
            initial,
            shapes,
        )


def cond(b: Builder, predicate: Array, then_branch: Body, else_branch: Body) -> Sequence[Array]:
    if predicate.constant:
        return then_branch() if predicate.value else else_branch()
    branches = [b.trace([], then_branch), b.trace([], else_branch)]
    return b.apply(If(*branches), [b.reshape(predicate, []), *capture(branches)])


def while_loop(
    b: Builder,
    condition: Callable[..., Array],
    body: Body,
    initial: Sequence[Array],
    shapes: Sequence[Shape] | None = None,
) -> Sequence[Array]:
    """Without `shapes` that hold on every trip, the body is traced until the variables' shapes settle."""
    if b.trace([], lambda: [condition(*initial)]).outputs[0].splat is False:
        return initial
    trusted = shapes is not None
    shapes = shapes or [x.shape for x in initial]
    changing: set[tuple[int, int]] = set()
    while True:
        step = b.trace([Array(x.dtype, shape) for x, shape in zip(initial, shapes)], body)
        for x, y in zip(initial, step.outputs):
            _check_interchangeable(x, y, "a loop variable changes between")
        changed = {
            (index, axis)
            for index, (shape, y) in enumerate(zip(shapes, step.outputs))
            for axis, size in enumerate(shape)
            if size != y.shape[axis]
        }
        if trusted or changed <= changing:
            break
        changing |= changed
        shapes = [
            tuple(dims.fresh() if (index, axis) in changing else size for axis, size in enumerate(x.shape))
            for index, x in enumerate(initial)
        ]
    test = b.trace([Array(*x.type) for x in step.inputs], lambda *variables: [b.reshape(condition(*variables), [])])
    return b.apply(While(test, step), [*initial, *capture([test, step])])


def capture(graphs: Sequence[Graph]) -> list[Array]:
    """Give all the graphs an input for each outer array that any of them reads, and return those arrays."""
    outer: dict[Array, Any] = {}
    for graph in graphs:
        inner = {*graph.inputs, *(x for operator in graph.operators for x in operator.outputs)}
        read = [*(x for operator in graph.operators for x in operator.inputs), *graph.outputs]
        outer |= {x: None for x in read if x.constant is None and x not in inner}
    for graph in graphs:
        parameters = {x: Array(x.dtype, x.shape, name=x.name) for x in outer}
        for x, parameter in parameters.items():
            parameter.known = x.known
        graph.inputs += parameters.values()
        graph.outputs = [parameters.get(x, x) for x in graph.outputs]
        for operator in graph.operators:
            operator.inputs = [parameters.get(x, x) for x in operator.inputs]
    return list(outer)


def _check_interchangeable(x: Array, y: Array, subject: str) -> None:
    if x.dtype != y.dtype or x.rank != y.rank:
        raise Unsupported(f"{subject} {x} and {y}; the type and rank must be the same")
