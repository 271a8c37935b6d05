"""Turns layers that the graph computes in 16-bit floats or in integers into plain float ones, for the quantiser."""

from __future__ import annotations

from toco_py.ir.model import Graph, Model, RoundedWeights
from toco_py.ops.elementwise import Round
from toco_py.passes.half_floats import widen_half_floats
from toco_py.passes.rewriter import Rules, rewrite
from toco_py.passes.rules import dynamic_quantization, packed_tables
from toco_py.passes.simplify import simplify


def expose_layers(model: Model) -> Model:
    model = widen_half_floats(model)
    if not any(each.rounded_weights is RoundedWeights.STORED for each in model):
        return model
    rules = Rules(dynamic_quantization.rewrites, packed_tables.rewrites)
    return [
        new._replace(rounded_weights=RoundedWeights.WITH_DATA) if _roundings(new.graph) < _roundings(old.graph) else new
        for old, new in zip(model, simplify(rewrite(model, rules)))
    ]


def _roundings(graph: Graph) -> int:
    return sum(1 for _ in graph.find(Round))
