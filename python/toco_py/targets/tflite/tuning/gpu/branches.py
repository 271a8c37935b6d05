"""A conditional as a choice between the results of both branches."""

from __future__ import annotations

from toco_py.ir import dtypes
from toco_py.ir.model import Array, Operator
from toco_py.ops import elementwise, indexing, segments, slicing
from toco_py.ops.builder import Builder
from toco_py.ops.control import If
from toco_py.ops.linear import Layer, MatMul
from toco_py.passes.rewriter import Rules

MAX_LAYERS = 8  # in both branches together; with more, the wasted work outweighs a visit to the CPU

lowerings = Rules()


@lowerings(If)
def compute_both_branches(b: Builder, op: If, predicate: Array, *captures: Array) -> list[Array] | None:
    operators = [operator for graph in op.subgraphs for operator in graph.operators]
    if not all(map(_cannot_fail, operators)) or sum(isinstance(o.op, Layer | MatMul) for o in operators) > MAX_LAYERS:
        return None
    if not all(x.is_static and x.shape == y.shape for x, y in zip(op.then_branch.outputs, op.else_branch.outputs)):
        return None
    results = [b.inline(graph, captures) for graph in op.subgraphs]
    return [b.select(predicate, x, y) for x, y in zip(*results)]


def _cannot_fail(operator: Operator) -> bool:
    """A branch is often there to guard an index or a divisor, and the file may run on a CPU, which checks them."""
    op, inputs = operator.op, operator.inputs
    if not op.pure or op.has_effects or not all(y.is_static and y.dtype != dtypes.string for y in operator.outputs):
        return False
    if isinstance(op, indexing.ScatterNd | indexing.CheckIndex | segments.SegmentReduce):
        return False
    if isinstance(op, indexing.Gather | indexing.GatherNd | slicing.Slice | slicing.UpdateSlice):
        return all(x.constant for x in inputs[2 if isinstance(op, slicing.UpdateSlice) else 1 :])
    if isinstance(op, elementwise.Div | elementwise.FloorDiv | elementwise.FloorMod):
        return dtypes.is_float(inputs[1].dtype) or (inputs[1].is_constant and bool(inputs[1].value.all()))
    return True
