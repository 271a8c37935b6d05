"""Inputs and outputs of types that a microcontroller's tools cannot handle take another type."""

from __future__ import annotations

import numpy as np

from toco_py.analysis.bounds import GraphBounds
from toco_py.ir.dtypes import DType, bool_, int8, int32, int64
from toco_py.ir.model import Array, Graph, Model
from toco_py.ops.builder import Builder
from toco_py.passes import narrow_integers
from toco_py.passes.rewriter import each_graph, rewrite


def without_int64(model: Model) -> Model:
    """No kernel makes it from another type. What lies between the inputs and outputs becomes int32 too."""
    model = each_graph(model, lambda graph: _retyped(graph, int64, int32))
    has_int64 = any(y.dtype == int64 for each in model for operator in each.graph.walk() for y in operator.outputs)
    return rewrite(model, narrow_integers.lowerings) if has_int64 else model


def without_bool_interface(model: Model) -> Model:
    """Vela would convert those on the NPU, with operators that only the Ethos-U85 has."""
    return each_graph(model, lambda graph: _retyped(graph, bool_, int8))


def _retyped(graph: Graph, old: DType, new: DType) -> Graph:
    """An output whose values may not fit stays as it is, and is refused later."""
    if all(x.dtype != old for x in (*graph.inputs, *graph.outputs)):
        return graph
    inputs, limits = [Array(new, x.shape, name=x.name) if x.dtype == old else x for x in graph.inputs], np.iinfo(new)
    with Builder() as b:
        results = b.inline(graph, [b.cast(x, original.dtype) for x, original in zip(inputs, graph.inputs)])
        bounds = GraphBounds(b.draft(inputs, results).operators)

        def fits(y: Array) -> bool:
            return y.dtype == old and limits.min <= bounds.of(y)[0] and bounds.of(y)[1] <= limits.max

        return b.finish(inputs, [b.cast(y, new) if fits(y) else y for y in results])
