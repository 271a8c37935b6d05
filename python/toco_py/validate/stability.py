"""Which outputs cannot be expected to repeat: those that hang on random numbers, near ties or a discrete choice."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from toco_py.errors import ConversionError
from toco_py.interpreter import Interpreter
from toco_py.ir import dtypes
from toco_py.ir.model import Graph, Operator
from toco_py.ops.detection import DetectionPostProcess
from toco_py.ops.elementwise import Ceil, Floor, Round
from toco_py.ops.linear import Layer, MatMul
from toco_py.ops.shapes import Shape
from toco_py.ops.state import Random, RandomUniform
from toco_py.validate.measures import difference
from toco_py.validate.runtimes import Call
from toco_py.validate.subjects import Subject

Place = tuple[int, int]  # of an output: which call, and which of its results
ROUNDING = 2e-6  # of a float32 sum in another order, as a share of its typical size


def random_outputs(original: Subject, calls: Sequence[Call]) -> set[Place]:
    """Dropout that keeps everything draws numbers too, so this looks at what changes with them."""
    if not any(isinstance(operator.op, Random) for s in original.model for operator in s.graph.walk()):
        return set()
    return _changing(original, calls, [_Drawing(0.0), _Drawing(0.999), Interpreter()], 0)


def unstable_outputs(original: Subject, calls: Sequence[Call], tolerance: float) -> set[Place]:
    """Those that change by more than the tolerance when sums are rounded differently."""
    return _changing(original, calls, [_Rounding(seed) for seed in range(4)], tolerance)


def _changing(
    original: Subject, calls: Sequence[Call], variants: Sequence[Interpreter], tolerance: float
) -> set[Place]:
    first, changing = original.interpret(calls), set()
    for interpreter in variants:
        try:
            results = original.interpret(calls, interpreter)
        except ConversionError:  # extreme draws need not suit the model
            continue
        for call, (values, expected) in enumerate(zip(results, first)):
            changing |= {
                (call, at) for at, pair in enumerate(zip(values, expected)) if difference(*pair).error > tolerance
            }
    return changing


class _Drawing(Interpreter):
    def __init__(self, draw: float) -> None:
        super().__init__()
        self.draw = draw

    def step(self, operator: Operator, operands: list[np.ndarray]) -> list[np.ndarray]:
        results = super().step(operator, operands)
        return [np.full_like(results[0], self.draw)] if isinstance(operator.op, RandomUniform) else results


class _Rounding(Interpreter):
    def __init__(self, seed: int) -> None:
        super().__init__()
        self.random = np.random.default_rng(seed)

    def step(self, operator: Operator, operands: list[np.ndarray]) -> list[np.ndarray]:
        results = super().step(operator, operands)
        if not is_layer(operator) or results[0].dtype != dtypes.float32:
            return results
        noise = self.random.standard_normal(results[0].shape, np.float32)
        return [np.asarray(results[0] * (1 + ROUNDING * noise), np.float32)]


def is_layer(operator: Operator) -> bool:
    return isinstance(operator.op, Layer | MatMul)


def chooses(operator: Operator) -> bool:
    """Whether the least change of a real operand can change the result by much."""
    if isinstance(operator.op, Floor | Ceil | Round | DetectionPostProcess):
        return True
    if operator.op.subgraphs:
        return any(chooses(inner) for graph in operator.op.subgraphs for inner in graph.operators)
    reads_reals = any(dtypes.is_float(x.dtype) and not x.constant for x in operator.inputs)
    gives_integers = any(y.dtype.kind in "biu" for y in operator.outputs)
    return reads_reals and gives_integers and not isinstance(operator.op, Shape)


def chosen_outputs(graph: Graph) -> list[bool]:
    """For each output: whether it follows a choice, such as of the best boxes, that quantisation noise can flip."""
    noisy = _downstream(graph, lambda operator: is_layer(operator) or bool(operator.op.subgraphs))
    chosen = _downstream(graph, lambda operator: chooses(operator) and not noisy.isdisjoint(operator.outputs))
    return [y in chosen for y in graph.outputs]


def _downstream(graph: Graph, starts: Callable[[Operator], bool]) -> set[object]:
    reached: set[object] = set()
    for operator in graph.operators:
        if not isinstance(operator.op, Shape) and (starts(operator) or not reached.isdisjoint(operator.inputs)):
            reached.update(operator.outputs)
    return reached
