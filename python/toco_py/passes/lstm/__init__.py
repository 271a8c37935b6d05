"""Replaces the steps of an LSTM by one operator, whether they are a loop or written out.

A loop is unrolled first, so that however it counts, reads and writes its lists, one matcher sees plain steps.
"""

from __future__ import annotations

import graphlib
import itertools
import math
from collections.abc import Sequence

from toco_py.ir.model import Array, Graph, Model, Operator
from toco_py.ops.builder import Builder
from toco_py.ops.control import While
from toco_py.ops.lstm import Lstm
from toco_py.ops.shapes import Reshape, before_reshaping
from toco_py.ops.slicing import Concat, Slice
from toco_py.passes.editor import Editor, constant
from toco_py.passes.lstm.cells import match_cell
from toco_py.passes.lstm.layers import Layer, find_layers
from toco_py.passes.rewriter import Rewriter, Rules, each_graph
from toco_py.passes.rules import movement
from toco_py.passes.rules.rejoining import rejoinings
from toco_py.passes.unroll import constant_indices, unroll

_unrolling = Rules()


def fuse_lstms(model: Model) -> Model:
    return each_graph(model, _with_fused_lstms)


def _with_fused_lstms(graph: Graph) -> Graph:
    if not any(map(match_cell, graph.walk())):
        return graph
    unrolled = Rewriter(Rules(constant_indices, movement.rewrites)).sweep(Rewriter(_unrolling).sweep(graph))
    layers = find_layers(unrolled)
    operators = _in_order(unrolled, layers) if layers else None
    if operators is None:
        return graph
    fused = _Fuser(Graph(unrolled.inputs, unrolled.outputs, operators), layers).run()
    fused = Rewriter(Rules(movement.rewrites, rejoinings)).sweep(fused)
    return fused if _cell_count(fused) < _cell_count(graph) else graph  # else it has unrolled a loop for nothing


def _cell_count(graph: Graph) -> int:
    return sum(1 for operator in graph.walk() if match_cell(operator))


@_unrolling(While)
def unroll_lstm(b: Builder, op: While, *operands: Array) -> Sequence[Array] | None:
    """If the loop carries the output and the state of a cell, from zeros."""
    starts = {before_reshaping(y): x for y, x in zip(op.body.outputs, operands)}
    cells = filter(None, map(match_cell, op.body.operators))
    is_lstm = any(all(y in starts and starts[y].splat == 0 for y in (cell.output, cell.state)) for cell in cells)
    return unroll(b, op, *operands) if is_lstm else None


def _in_order(graph: Graph, layers: Sequence[Layer]) -> list[Operator] | None:
    """With all of a layer's inputs before its first output; None if one depends on an output, as in a decoder."""
    earlier = {operator: [x.producer for x in operator.inputs if x.producer] for operator in graph.operators}
    for before, after in itertools.pairwise(operator for operator in graph.operators if not operator.op.pure):
        earlier[after].append(before)
    for layer in layers:
        first = layer.cells[0].output.producer
        assert first is not None
        earlier[first] += [x.producer for step in layer.inputs for x in step if x.producer]
    try:
        return list(graphlib.TopologicalSorter(earlier).static_order())
    except graphlib.CycleError:
        return None


class _Fuser(Editor):
    """Leaves the old steps in the graph, unread."""

    def __init__(self, graph: Graph, layers: Sequence[Layer] = ()) -> None:
        super().__init__(graph)
        self.layers = {layer.cells[0].output: layer for layer in layers}
        self.steps: dict[Array, Array] = {}  # for each old output

    def visit(self, operator: Operator) -> Sequence[Array]:
        for y in operator.outputs:
            if y in self.layers:
                self.fuse(self.layers[y])
            if y in self.steps:
                return [self.emit(Reshape(), self.steps[y], constant(y.static_shape), like=y)]
        return super().visit(operator)

    def fuse(self, layer: Layer) -> None:
        *rows, units = layer.cells[0].output.static_shape
        batch = math.prod(rows)
        time_axis = int(batch == 1)  # where both layouts are the same, that of Keras saves two copies
        steps = [
            self.emit(Concat(2), *(self.emit(Reshape(), x, constant([1, batch, -1])) for x in parts))
            for parts in layer.inputs
        ]
        op = Lstm(time_major=time_axis == 0)
        operands = [self.emit(Concat(time_axis), *steps), *(constant(x, steps[0].dtype) for x in layer.parameters)]
        ys, _ = self.add(op, operands, [Array(*each) for each in op.infer(*operands)])
        for time, cell in enumerate(layer.cells):
            begin = [time * (axis == time_axis) for axis in range(3)]
            self.steps[cell.output] = self.emit(Slice(), ys, constant(begin), constant([1, batch, units]))
