"""Graphs that were trained with FakeQuant nodes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from toco_py.ir.constants import Constant
from toco_py.ir.model import Array, Graph, Operator
from toco_py.ops.quantization import FakeQuant
from toco_py.passes.editor import Editor


def round_trained_weights(graph: Graph) -> Graph:
    """Folds each FakeQuant of a constant, which has kept rewrites away from the weights until now."""
    return _WeightRounder(graph).run() if any(graph.find(FakeQuant)) else graph


class _WeightRounder(Editor):
    def visit(self, operator: Operator) -> Sequence[Array]:
        if isinstance(operator.op, FakeQuant) and (x := self.copy_of(operator.inputs[0])).constant:
            value = np.asarray(operator.op.evaluate(x.value), np.float32)
            return [Array(*x.type, Constant(value), operator.outputs[0].name)]
        return super().visit(operator)
