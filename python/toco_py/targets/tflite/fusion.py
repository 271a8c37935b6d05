"""Activations that a TFLite operator applies itself."""

from __future__ import annotations

import math

from toco_py.ir.model import Graph
from toco_py.ops.activations import Activated, Clamp
from toco_py.ops.elementwise import Add, Div, Mul, Sub
from toco_py.ops.image import Pool
from toco_py.ops.linear import Conv, Dense

FUSED_ACTIVATIONS = {Clamp(0.0, math.inf): 1, Clamp(-1.0, 1.0): 2, Clamp(0.0, 6.0): 3}

FUSING = (Conv, Dense, Pool, Add, Sub, Mul, Div)


def fuse_activations(graph: Graph) -> None:
    """In place, in a graph that is fresh from a sweep."""
    kept = []
    for operator in graph.operators:
        op = operator.op
        for subgraph in op.subgraphs:
            fuse_activations(subgraph)
        is_fusable = type(op) is Clamp and op in FUSED_ACTIVATIONS and operator.inputs[0].readers == 1
        if is_fusable and (producer := operator.inputs[0].made_by(FUSING)):
            producer.op, producer.source = Activated(producer.op, op), operator.source
            producer.outputs, operator.outputs[0].producer = operator.outputs, producer
        else:
            kept.append(operator)
    graph.operators = kept
