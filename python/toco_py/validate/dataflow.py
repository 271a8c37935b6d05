"""What the arrays of a graph depend on."""

from __future__ import annotations

import collections
import enum
from collections.abc import Callable, Iterable

from toco_py.analysis.dataflow import descendants
from toco_py.ir import dtypes
from toco_py.ir.model import Array, Graph, Operator
from toco_py.ops.control import If
from toco_py.ops.detection import DetectionPostProcess, NonMaxSuppression
from toco_py.ops.elementwise import Ceil, Comparison, Elementwise, Floor, FloorDiv, Round, Sign
from toco_py.ops.indexing import Where
from toco_py.ops.linear import Layer, MatMul
from toco_py.ops.quantization import FakeQuant
from toco_py.ops.reductions import Sum, TopK
from toco_py.ops.shapes import Shape


def input_sources(graphs: Iterable[Graph]) -> dict[Array, frozenset[Array]]:
    """For any array: the inputs whose values, and not only whose shapes, may reach it."""
    sources: dict[Array, frozenset[Array]] = collections.defaultdict(frozenset)

    def follow(graph: Graph) -> None:
        for operator in graph.operators:
            op = operator.op
            reaching = frozenset[Array]().union(*(sources[x] for x in operator.inputs if not isinstance(op, Shape)))
            for subgraph in op.subgraphs:
                if isinstance(op, If):
                    sources.update(zip(subgraph.inputs, [sources[x] for x in operator.inputs[1:]]))
                else:
                    sources.update(dict.fromkeys(subgraph.inputs, reaching))
                follow(subgraph)
            sources.update(dict.fromkeys(operator.outputs, reaching))

    for graph in graphs:
        sources.update({x: frozenset([x]) for x in graph.inputs})
        follow(graph)
    return sources


def is_discontinuous(operator: Operator) -> bool:
    """Whether the least change of a real operand can change the result by much."""
    if operator.op.subgraphs:
        return any(is_discontinuous(inner) for graph in operator.op.subgraphs for inner in graph.operators)
    if isinstance(operator.op, Shape) or not any(dtypes.is_float(x.dtype) and not x.constant for x in operator.inputs):
        return False
    is_stepped = isinstance(operator.op, Floor | Ceil | Round | FloorDiv | Sign | FakeQuant | DetectionPostProcess)
    return is_stepped or any(y.dtype.kind in "biu" for y in operator.outputs)


class OutputKind(enum.Enum):
    """What an output of a quantised model stands for, which says how noise may change it."""

    AMOUNT = enum.auto()  # a little, also if it is rounded to an integer
    LABEL = enum.auto()  # now and then, to any other
    SELECTION = enum.auto()  # its items may also change places
    UNSTABLE = enum.auto()  # at will: a box, a score or a count that follows a choice


def output_kinds(graph: Graph) -> list[OutputKind]:
    noisy = _following(graph, lambda operator: isinstance(operator.op, Layer | MatMul) or bool(operator.op.subgraphs))
    chosen = _following(graph, lambda operator: _contains(operator, _picks) and not noisy.isdisjoint(operator.outputs))
    selected = _following(graph, lambda operator: _contains(operator, _selects) and operator.outputs[0] in noisy)
    counted = _following(
        graph, lambda operator: isinstance(operator.op, Shape | Sum) and operator.inputs[0] in selected
    )

    def kind(y: Array) -> OutputKind:
        if y in counted or (y in chosen and y.dtype.kind in "fcV"):
            return OutputKind.UNSTABLE
        if y in selected:
            return OutputKind.SELECTION
        return OutputKind.LABEL if y in chosen or y.dtype.kind in "bO" else OutputKind.AMOUNT

    return [kind(y) for y in graph.outputs]


def _picks(operator: Operator) -> bool:
    return is_discontinuous(operator) and (
        isinstance(operator.op, Comparison) or not isinstance(operator.op, Elementwise)
    )


def _selects(operator: Operator) -> bool:
    return isinstance(operator.op, TopK | Where | NonMaxSuppression | DetectionPostProcess)


def _contains(operator: Operator, test: Callable[[Operator], bool]) -> bool:
    inner = [each for graph in operator.op.subgraphs for each in graph.walk()]
    return bool(operator.outputs) and any(test(each) for each in inner or [operator] if not each.op.subgraphs)


def _following(graph: Graph, starts: Callable[[Operator], bool]) -> set[Array]:
    """The outputs of the operators that `starts` picks, and what is computed from their values."""
    first = [y for operator in graph.operators if starts(operator) for y in operator.outputs]
    later = descendants(graph, first, lambda operator: operator.op.reads_values)
    return {*first, *(y for operator in later for y in operator.outputs)}
