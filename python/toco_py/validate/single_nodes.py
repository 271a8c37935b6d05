"""Has TensorFlow run single nodes, each on the operands that it first met in the interpreter."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence

import numpy as np

from toco_py.frontend.tensorflow.converter_map import converter_map
from toco_py.frontend.tensorflow.files import protos
from toco_py.frontend.tensorflow.graph.node import Node, parse_tensor
from toco_py.frontend.tensorflow.graph.values import Value
from toco_py.frontend.tensorflow.importer import LoggedNode, node_log
from toco_py.frontend.tensorflow.interface import endpoints
from toco_py.ir.model import Array
from toco_py.stages import Stages
from toco_py.targets.target import Call
from toco_py.validate import tensorflow_child
from toco_py.validate.graph_pruning import READS_FILE, functions_named
from toco_py.validate.time_limit import TimedInterpreter, call_in_child


def run_alone(
    stages: Stages, calls: Sequence[Call], names: Container[str]
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """For those of the named tensors that a plain node makes, in order: the name, our value and TensorFlow's."""
    log: list[LoggedNode] = []
    token = node_log.set(log)
    try:
        model = endpoints.import_model(stages.source, stages.options, stages.flex_nodes)
    finally:
        node_log.reset(token)
    makers = {
        y: (node, [x for x in inputs if type(x) is Array], index)
        for name, node, inputs, outputs in log
        if _is_plain(node, inputs)
        for index, y in enumerate(outputs)
        if type(y) is Array and y.name in names and parse_tensor(y.name) == (name, index)
    }
    latest: dict[Array, np.ndarray] = {}
    tried, ours = [], []

    def observe(y: Array, value: np.ndarray) -> None:
        latest[y] = value
        if y in makers:
            node, inputs, index = makers.pop(y)
            if all(x.constant or x in latest for x in inputs):
                tried.append(
                    (node.proto.SerializeToString(), [x.value if x.constant else latest[x] for x in inputs], index)
                )
                ours.append((y.name, value))

    interpreter = TimedInterpreter()
    for at, (signature, inputs) in enumerate(calls, 1):
        interpreter.observe = observe if at == len(calls) else None
        interpreter.run(model[signature].graph, inputs)
    for (name, got), want in zip(
        ours, call_in_child("TensorFlow", tensorflow_child.tensorflow_nodes, tried) if tried else ()
    ):
        if want is not None:
            yield name, got, want


def _is_plain(node: Node, inputs: Sequence[Value]) -> bool:
    """A function of tensors alone, which calls no other and touches no file."""
    is_known = node.op in protos.op_defs() and node.op in converter_map()
    reaches_out = node.op in READS_FILE or "debug_urls" in node.proto.attr or functions_named(node.proto)
    return is_known and not reaches_out and bool(inputs) and all(type(x) is Array for x in inputs)
