"""A channels-first graph is imported with Transposes around every layer. Only those at inputs and outputs must stay."""

from __future__ import annotations

from toco_py.ir.model import Graph, Model
from toco_py.ops.image import Pool
from toco_py.ops.linear import Convolution
from toco_py.ops.shapes import Transpose
from toco_py.passes.layout import sink_transposes
from toco_py.passes.rewriter import Rewriter, each_graph
from toco_py.passes.simplify import SIMPLIFICATIONS


def keep_channels_last(model: Model) -> Model:
    return each_graph(model, _with_fewer_transposes)


def _with_fewer_transposes(graph: Graph) -> Graph:
    layers = (operator for operator in graph.operators if isinstance(operator.op, Convolution | Pool))
    if not any(layer.inputs[0].made_by(Transpose) for layer in layers):
        return graph
    sunk = sink_transposes(graph)
    if _transposes(sunk) >= _transposes(graph):
        return graph
    return Rewriter(SIMPLIFICATIONS).sweep(sunk)  # scales and paddings now touch their layers


def _transposes(graph: Graph) -> int:
    return sum(type(operator.op) is Transpose for operator in graph.operators)
