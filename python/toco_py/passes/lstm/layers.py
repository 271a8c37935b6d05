"""Finds the chains of cells that are one LSTM layer: each reads the one before, with the same weights."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from toco_py.analysis.liveness import live_operators
from toco_py.ir.model import Array, Graph
from toco_py.ops.lstm import GATES
from toco_py.passes.lstm.cells import Cell, match_cell

MIN_STEPS = 2


class Layer(NamedTuple):
    cells: Sequence[Cell]
    inputs: Sequence[Sequence[Array]]  # of each step, in parts that lie side by side
    parameters: Sequence[np.ndarray]  # as `Lstm` takes them


def find_layers(graph: Graph) -> list[Layer]:
    """Those that start from zero, and of which the rest of the graph reads only the outputs."""
    cells = [cell for operator in graph.operators if (cell := match_cell(operator))]
    following: dict[Array | None, list[Cell]] = defaultdict(list)
    for cell in cells:
        following[cell.previous].append(cell)

    def chain(cell: Cell) -> Iterator[Cell]:
        yield cell
        while len(later := following[cell.state]) == 1:
            yield (cell := later[0])

    layers = [layer for first in following[None] if (layer := _layer(list(chain(first))))]
    outputs = {cell.output for layer in layers for cell in layer.cells}
    others = [operator for operator in graph.operators if outputs.isdisjoint(operator.outputs)]
    roots = [*graph.outputs, *(x for layer in layers for step in layer.inputs for x in step)]
    still_needed = {y for operator in live_operators(others, roots) for y in operator.outputs}
    return [layer for layer in layers if still_needed.isdisjoint(cell.state for cell in layer.cells)]


def _layer(cells: Sequence[Cell]) -> Layer | None:
    if len(cells) < MIN_STEPS or not all(len(g.matrices) == len(c.sources) for c in cells for g in c.gates if g):
        return None
    inputs = [cells[0].sources, *([x for x in now.sources if x is not last.output] for last, now in pairwise(cells))]
    if not all(inputs) or not all(last.output in now.sources for last, now in pairwise(cells)):
        return None
    versions: list[list[np.ndarray]] = [[] for _ in range(3 * GATES)]  # of each parameter, from every step
    weights, recurrent, biases = (versions[at : at + GATES] for at in range(0, 3 * GATES, GATES))
    for time, cell in enumerate(cells):
        for at, gate in enumerate(cell.gates):
            if gate:
                weights[at].append(np.vstack([gate.matrices[x] for x in inputs[time]]).T)
                recurrent[at] += [gate.matrices[cells[time - 1].output].T] if time else []
                biases[at].append(gate.bias)
    if not all(np.array_equal(each[0], other) for each in versions for other in each):
        return None
    return Layer(cells, inputs, [each[0] for each in versions])
