"""No kernel makes or reads int64, so such inputs and outputs become int32, and so does what lies between them."""

from __future__ import annotations

from toco_py.analysis.bounds import GraphBounds
from toco_py.ir.dtypes import INT32_MAX, int32, int64
from toco_py.ir.model import Array, Graph, Model
from toco_py.ops.builder import Builder
from toco_py.passes import narrow_integers
from toco_py.passes.rewriter import each_graph, rewrite


def without_int64(model: Model) -> Model:
    model = each_graph(model, _narrowed)
    has_int64 = any(y.dtype == int64 for each in model for operator in each.graph.walk() for y in operator.outputs)
    return rewrite(model, narrow_integers.lowerings) if has_int64 else model


def _narrowed(graph: Graph) -> Graph:
    """An output that may need its 64 bits stays as it is, and is refused later."""
    if all(x.dtype != int64 for x in (*graph.inputs, *graph.outputs)):
        return graph
    inputs = [Array(int32, x.shape, name=x.name) if x.dtype == int64 else x for x in graph.inputs]
    with Builder() as b:
        results = b.inline(graph, [b.cast(new, old.dtype) for new, old in zip(inputs, graph.inputs)])
        bounds = GraphBounds(b.draft(inputs, results).operators)
        fits = [
            y.dtype == int64 and bounds.of(y)[0] >= -INT32_MAX - 1 and bounds.of(y)[1] <= INT32_MAX for y in results
        ]
        return b.finish(inputs, [b.cast(y, int32) if is_small else y for y, is_small in zip(results, fits)])
