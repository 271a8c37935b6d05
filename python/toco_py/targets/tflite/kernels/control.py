"""IF and WHILE."""

from __future__ import annotations

from collections.abc import Sequence

from toco_py.ir import dtypes
from toco_py.ir.model import Array, Graph
from toco_py.ops.builder import Builder
from toco_py.ops.control import If, While, outcome
from toco_py.targets.tflite.subgraph import Subgraph
from toco_py.targets.tflite.table import Builtin, emits
from toco_py.targets.tflite.writer import tensor_type


def _prepare_late(subgraph: Subgraph) -> None:
    """LiteRT prepares a subgraph that may never run, up to its first operator with a data-dependent shape."""
    options = {"idx_out_type": tensor_type(dtypes.int32)}
    barrier = Builtin("UNIQUE", [subgraph.ints([0])], "UniqueOptions", **options)
    subgraph.steps.insert(0, (barrier, [Array(dtypes.int32, (1,)), Array(dtypes.int32, (1,))]))


def _has_open_shapes(graph: Graph) -> bool:
    return not all(x.is_static for operator in graph.operators for x in operator.inputs)


def _is_entered(op: While, operands: Sequence[Array]) -> bool:
    with Builder() as b:
        return bool(outcome(b, lambda: b.inline(op.condition, operands)[0]))


def _add(w: Subgraph, builtin: Builtin, *results: Array) -> None:
    w.add(builtin, *results)
    if w in w.model.subgraphs[: len(w.model.signatures)]:  # the Python API cannot read such a result when it is empty
        w.outputs = [w.copy(y) if y in results and not y.is_static else y for y in w.outputs]


@emits(If)
def if_(w: Subgraph, op: If, *operands: Array) -> None:
    indices = []
    for graph, label in ((op.then_branch, "then"), (op.else_branch, "else")):
        index, branch = w.model.add_subgraph(graph, f"{w.operator.source}/{label}")
        indices.append(index)
        seen = set()
        for at, y in enumerate(branch.outputs):
            if y in seen and y.producer:  # a tensor is written to only one of the places that it is returned in
                branch.outputs[at] = branch.copy(y)
            seen.add(y)
        # What LiteRT computes from constants while it prepares is lost, unless it copies the branch's results.
        if _has_open_shapes(graph) or any(o.inputs and all(x.constant for x in o.inputs) for o in graph.operators):
            _prepare_late(branch)
    options = {"then_subgraph_index": indices[0], "else_subgraph_index": indices[1]}
    _add(w, Builtin("IF", operands, "IfOptions", **options), *w.operator.outputs)


@emits(While)
def while_(w: Subgraph, op: While, *operands: Array) -> None:
    results = w.operator.outputs
    test_index, _ = w.model.add_subgraph(op.condition, f"{w.operator.source}/cond")
    body_index, body = w.model.add_subgraph(op.body, f"{w.operator.source}/body")
    variables = body.inputs[: len(results)]
    for at, y in enumerate(body.outputs):
        if y in variables and y is not variables[at]:  # it would be overwritten before it is copied
            body.outputs[at] = body.copy(y)
    # LiteRT takes a first size that goes from 0 to 1, or back, for unchanged, unless the body is prepared late.
    changes_shape = any(x.shape != first.shape for x, first in zip(variables, operands))
    if changes_shape or (_has_open_shapes(op.body) and not _is_entered(op, operands)):
        _prepare_late(body)
    body.outputs += body.inputs[len(results) :]  # LiteRT does not copy these as long as nothing reads the results
    unread = [Array(*x.type) for x in operands[len(results) :]]
    for x, same in zip(unread, operands[len(results) :]):
        x.quantization = same.quantization
    loop = Builtin("WHILE", operands, "WhileOptions", cond_subgraph_index=test_index, body_subgraph_index=body_index)
    _add(w, loop, *results, *unread)
