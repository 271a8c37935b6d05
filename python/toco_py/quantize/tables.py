"""Replaces each function of one tensor that has no integer kernel by a table of its values."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from toco_py.analysis.liveness import live_operators
from toco_py.interpreter import Interpreter
from toco_py.ir.model import Array, Graph, Operator
from toco_py.ops.activations import core_op
from toco_py.ops.elementwise import Div, Elementwise, Exp, Log
from toco_py.ops.quantization import FakeQuant, Tabulated
from toco_py.passes.editor import Editor, constant
from toco_py.quantize.masks import passes_on
from toco_py.quantize.regions import is_huge, is_real

MAX_STEPS = 200  # of one function, which keeps the pass linear


class Function:
    """Elementwise operators that compute y from x and scalars."""

    def __init__(self, x: Array, operators: Sequence[Operator], y: Array) -> None:
        self.graph = Graph([x], [y], list(operators))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return Interpreter().run(self.graph, [values])[0]

    def __repr__(self) -> str:
        return " ".join(dict.fromkeys(type(core_op(operator)).__name__ for operator in self.graph.operators))


def tabulate(graph: Graph, has_kernel: Callable[[Operator], object]) -> Graph:
    """A table starts as early as it can, since the steps that it covers are not rounded."""
    edited = _Tabulator(graph, has_kernel).run()
    return Graph(edited.inputs, edited.outputs, live_operators(edited.operators, edited.outputs))


class _Tabulator(Editor):
    """Adds a table for each step of such a function. Those that nothing reads are dropped afterwards."""

    def __init__(self, graph: Graph, has_kernel: Callable[[Operator], object]) -> None:
        super().__init__(graph)
        self.has_kernel = has_kernel
        self.functions: dict[Array, tuple[Array, dict[Operator, None]]] = {}  # each with its argument and its steps
        self.lacking: set[Operator] = set()

    def edit(self, subgraph: Graph) -> Graph:
        return tabulate(subgraph, self.has_kernel)

    def visit(self, operator: Operator) -> Sequence[Array]:
        if not _is_step(operator):
            return super().visit(operator)
        (y,), operands = operator.outputs, [x for x in operator.inputs if not x.constant]
        parts = [self.functions.get(x, (x, {})) for x in operands]
        if len({x for x, _ in parts}) > 1 or sum(len(steps) for _, steps in parts) > MAX_STEPS * len(parts):
            parts = [(x, {}) for x in operands]
        x = parts[0][0]
        if not is_real(x) or x.shape != y.shape or any(other is not x for other, _ in parts):
            return super().visit(operator)
        steps = dict.fromkeys([*(step for _, steps in parts for step in steps), operator])
        self.functions[y] = x, steps
        is_slow = isinstance(core_op(operator), Div)
        if is_slow or not is_real(y) or not self.has_kernel(operator):
            self.lacking.add(operator)
        # A logarithm of exponentials, as in a softplus, has kernels, but 8 bits cannot span the values between them.
        is_needed = not self.lacking.isdisjoint(steps) or {Exp, Log} <= {type(step.op) for step in steps}
        if not (is_real(y) and is_needed):
            return super().visit(operator)
        return [self.emit(Tabulated(_function(x, list(steps))), x, like=y)]


def _is_step(operator: Operator) -> bool:
    op, constants = core_op(operator), [x for x in operator.inputs if x.constant]
    is_elementwise = isinstance(op, Elementwise) and not isinstance(op, FakeQuant)
    is_inside_node = any(x.producer and x.producer.source == operator.source for x in operator.inputs)
    if passes_on(operator) and any(map(is_huge, constants)) and not is_inside_node:  # it may make a mask
        return False
    return is_elementwise and len(constants) < len(operator.inputs) and all(x.splat is not None for x in constants)


def _function(x: Array, steps: Sequence[Operator]) -> Function:
    """With scalars for constants, so that it takes any shape."""
    copies, operators = {x: x.clone()}, []
    for step in steps:
        operands = [copies[each] if each.splat is None else constant(each.splat, each.dtype) for each in step.inputs]
        copies[step.outputs[0]] = y = step.outputs[0].clone()
        operators.append(Operator(step.op, operands, [y], step.source))
    return Function(copies[x], operators, y)
