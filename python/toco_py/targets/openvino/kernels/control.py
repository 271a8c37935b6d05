"""If and Loop."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from toco_py.ir import dtypes
from toco_py.ir.model import Array, Graph
from toco_py.ops import control
from toco_py.targets.openvino.network import Network
from toco_py.targets.openvino.table import Layer, emits


def _body(w: Network, graph: Graph) -> tuple[Network, list[int]]:
    """The graph's layers, without its results, and the ids of its parameters."""
    body = Network(w.model)
    body.source = w.source
    parameters = [body.parameter(x) for x in graph.inputs]
    body.add_operators(graph.operators)
    return body, parameters


def _port_map(tag: str, layers: Iterable[int], first_port: int) -> str:
    return "".join(
        f'<{tag} external_port_id="{port}" internal_layer_id="{layer}"/>'
        for port, layer in enumerate(layers, first_port)
    )


@emits(control.If)
def conditional(w: Network, op: control.If, *operands: Array) -> Layer:
    layer = Layer("If", 8, operands)
    for name, graph in (("then", op.then_branch), ("else", op.else_branch)):
        body, parameters = _body(w, graph)
        ports = _port_map("input", parameters, 1) + _port_map("output", map(body.result, graph.outputs), len(operands))
        layer.children += f"<{name}_port_map>{ports}</{name}_port_map>\n<{name}_body>\n{body}</{name}_body>"
    return layer


def _tested(w: Network, condition: Graph, operands: Sequence[Array]) -> Array:
    """Write the condition's operators into `w`, reading `operands`."""
    w.ports.update(zip(condition.inputs, map(w.port, operands)))
    w.add_operators(condition.operators)
    return condition.outputs[0]


@emits(control.While)
def loop(w: Network, op: control.While, *operands: Array) -> None:
    """A Loop tests its condition after each trip, so the condition is written twice."""
    outputs, source, count = w.operator.outputs, w.source, len(op.body.outputs)
    body, parameters = _body(w, op.body)
    # A variable that takes another's value would read it after it has been overwritten.
    carried = set(op.body.inputs[:count])
    updated = [body.copy(y) if y in carried and y is not x else y for x, y in zip(op.body.inputs, op.body.outputs)]
    results = [body.result(y) for y in updated]
    again = body.result(_tested(body, op.condition, [*updated, *op.body.inputs[count:]]))
    layer = Layer("Loop", 5, [w.constant(-1, dtypes.int64), _tested(w, op.condition, operands), *operands])
    ports = _port_map("input", parameters, 2) + _port_map("output", results, len(layer.inputs))
    ports += f'<output external_port_id="-1" internal_layer_id="{again}" purpose="execution_condition"/>'
    edges = "".join(f'<edge from-layer="{start}" to-layer="{end}"/>' for start, end in zip(results, parameters))
    layer.children = f"<port_map>{ports}</port_map>\n<back_edges>{edges}</back_edges>\n<body>\n{body}</body>"
    w.source = source
    w.add(layer, *outputs)
