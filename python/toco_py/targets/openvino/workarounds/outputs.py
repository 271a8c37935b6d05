"""A tensor for each output. Inputs and outputs that shared one could all answer to one name."""

from __future__ import annotations

from collections import Counter

from toco_py.ir.model import Array, Graph, Operator, Signature
from toco_py.ops.elementwise import Cast
from toco_py.targets.openvino.ops import Copy


def separate_outputs(signature: Signature) -> Graph:
    graph = signature.graph
    renamed = {x for x, name in zip(graph.inputs, signature.input_names) if name not in signature.output_names}
    counts = Counter(map(_before_casts, graph.outputs))
    latest: dict[Array, Array] = {}
    operators, outputs = list(graph.operators), []
    for y in graph.outputs:
        x, result = _before_casts(y), y
        if y.constant:
            result = Array(*y.type, y.constant)
        elif y in latest or x in renamed or (y is not x and counts[x] > 1):
            result = Array(*y.type)
            operators.append(Operator(Copy(), [latest.get(y, y)], [result], operators[-1].source if operators else ""))
        outputs.append(result)
        latest[y] = result
    return Graph(graph.inputs, outputs, operators)


def _before_casts(y: Array) -> Array:
    """The runtime drops casts between types that it holds alike."""
    while cast := y.made_by(Cast):
        y = cast.inputs[0]
    return y
