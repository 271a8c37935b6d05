"""Names a file's tensors as TensorFlow's converter does, for applications that look them up by name."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from toco_py.frontend.tensorflow.graph.signatures import Port, Ports
from toco_py.ir.model import Array
from toco_py.targets.tflite.subgraph import Subgraph

CALL_SCOPES = re.compile(r"\b(Stateful)?PartitionedCall(_\d+)?/")


def rename(subgraphs: Sequence[Subgraph], signatures: Mapping[str, Ports]) -> None:
    """An input or output gets the name of the SavedModel's tensor, such as serving_default_x:0."""
    for subgraph in subgraphs:
        for operator in subgraph.operators:
            for x in filter(None, (*operator.inputs, *operator.outputs)):
                x.name = CALL_SCOPES.sub("", x.name or operator.source)
        if subgraph.is_signature and (ports := signatures.get(subgraph.name)):
            inputs = _graph_names(subgraph.inputs, subgraph.input_names, ports.inputs)
            subgraph.tensor_names = inputs | _graph_names(subgraph.outputs, subgraph.output_names, ports.outputs)


def _graph_names(arrays: Sequence[Array], names: Sequence[str], ports: Mapping[str, Port]) -> dict[Array, str]:
    return {x: "{}:{}".format(*ports[name].tensor) for x, name in zip(arrays, names) if name in ports}
