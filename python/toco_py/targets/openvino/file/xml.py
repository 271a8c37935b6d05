"""Writes the .xml and .bin files. Each constant goes to the .bin when its layer is reached."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Sequence
from typing import BinaryIO

from toco_py.errors import UsageError
from toco_py.ir.model import Array, Type
from toco_py.passes.layout import channels_first
from toco_py.targets.openvino.file import markup
from toco_py.targets.openvino.file.weights import Weights
from toco_py.targets.openvino.layers import Body, Layer, LayerGraph, Node, walk


class XmlFile:
    arena = None

    def __init__(self, graph: LayerGraph) -> None:
        self.graph = graph

    def write(self, files: Sequence[BinaryIO]) -> None:
        if len(files) != 2:
            raise UsageError("an OpenVINO model is two files. Use save('model.xml').")
        files[0].write(_Writer(self.graph, files[1]).document().encode(errors="backslashreplace"))

    def operator_counts(self) -> Counter[str]:
        kinds = (layer.type for layer in walk(self.graph.nodes))
        return Counter(kind for kind in kinds if kind not in ("Const", "Parameter", "Result"))

    def oldest_runtime(self) -> str:
        return f"OpenVINO opset{max(layer.opset for layer in walk(self.graph.nodes))}"

    def fallbacks(self) -> None:
        return None


class _Writer:
    def __init__(self, graph: LayerGraph, weights: BinaryIO) -> None:
        self.graph, self.signature = graph, graph.signature
        self.weights = Weights(weights, graph.unshared)
        signature = graph.signature
        arrays = signature.graph.inputs + signature.graph.outputs
        self.named = list(zip(arrays, signature.input_names + signature.output_names))
        self.tensor_names = dict(reversed(self.named))
        self._port_types: dict[Type, str] = {}

    def document(self) -> str:
        net = self._net(self.graph.nodes, is_outermost=True)
        info = self._tensorflow_layouts() if self.signature.channels_first else ""
        name = markup.escaped(self.signature.key)
        return f'<?xml version="1.0"?>\n<net name="{name}" version="11">\n{net}{info}</net>\n'

    def _net(self, nodes: Sequence[Node], is_outermost: bool = False) -> str:
        layers = [self._layer(position, node, is_outermost) for position, node in enumerate(nodes)]
        edges = [
            f'<edge from-layer="{source}" from-port="{output}" to-layer="{position}" to-port="{port}"/>\n'
            for position, node in enumerate(nodes)
            for port, (source, output) in enumerate(node.sources)
        ]
        return f"<layers>\n{''.join(layers)}</layers>\n<edges>\n{''.join(edges)}</edges>\n"

    def _layer(self, position: int, node: Node, is_outermost: bool) -> str:
        layer, name, sources, outputs = node
        attributes = layer.attributes
        text = f'<layer id="{position}" name="{markup.escaped(name)}" type="{layer.type}" version="opset{layer.opset}"'
        if layer.type == "Const":
            offset, size = self.weights.place(outputs[0])
            attributes = {**attributes, "offset": offset, "size": size}
        elif is_outermost and position in self.graph.output_names:
            text += f' output_names="{markup.tensor_name(self.graph.output_names[position])}"'
        text += ">"
        if attributes:
            text += "<data" + "".join([f' {k}="{markup.attribute(v)}"' for k, v in attributes.items()]) + "/>"
        if sources:
            text += _input_ports(len(sources))
        if outputs:
            text += "<output>"
            for port, y in enumerate(outputs, len(sources)):
                if is_outermost and y in self.tensor_names:
                    names = markup.tensor_name(self.tensor_names[y])
                    text += f'<port id="{port}" names="{names}" {self._port_type(y)}{self._layout_label(y)}</port>'
                else:
                    text += f'<port id="{port}" {self._port_type(y)}</port>'
            text += "</output>"
        if layer.decompresses:
            text += '<rt_info><attribute name="decompression" version="0"/></rt_info>'
        if layer.bodies:
            text += self._loop(layer) if layer.type == "Loop" else self._branches(layer)
        return f"{text}</layer>\n"

    def _port_type(self, x: Array) -> str:
        """The end of a port's opening tag, and its sizes."""
        text = self._port_types.get(x.type)
        if text is None:
            sizes = "".join([f"<dim>{size if type(size) is int else -1}</dim>" for size in x.shape])
            text = self._port_types[x.type] = f'precision="{markup.precision(x.dtype)}">{sizes}'
        return text

    def _loop(self, layer: Layer) -> str:
        (body,) = layer.bodies
        ports = _port_map(layer, body)
        ports += f'<output external_port_id="-1" internal_layer_id="{body.condition}" purpose="execution_condition"/>'
        edges = "".join(f'<edge from-layer="{y}" to-layer="{x}"/>' for y, x in zip(body.results, body.parameters))
        return f"<port_map>{ports}</port_map>\n<back_edges>{edges}</back_edges>\n<body>\n{self._net(body.nodes)}</body>"

    def _branches(self, layer: Layer) -> str:
        return "".join(
            f"<{name}_port_map>{_port_map(layer, body)}</{name}_port_map>\n"
            f"<{name}_body>\n{self._net(body.nodes)}</{name}_body>"
            for name, body in zip(("then", "else"), layer.bodies)
        )

    def _layout_label(self, x: Array) -> str:
        if x not in self.signature.images:
            return ""
        layout = _layout(x, x in self.signature.channels_first)
        return f'<rt_info><attribute name="layout" version="0" layout="{layout}"/></rt_info>'

    def _tensorflow_layouts(self) -> str:
        """For each image: its name, TensorFlow's layout, and the transpose that turns TensorFlow's tensor into it."""
        entries = [
            f'<info name="{markup.escaped(name)}"><layout value="{_layout(x, False)}"/>'
            f'<order value="{markup.attribute(channels_first(x.rank))}"/></info>'
            for name, x in {name: x for x, name in self.named if x in self.signature.channels_first}.items()
        ]
        return f"<rt_info><tensorflow_layouts>{''.join(entries)}</tensorflow_layouts></rt_info>\n"


@functools.cache
def _input_ports(count: int) -> str:
    return "<input>" + "".join(f'<port id="{port}"/>' for port in range(count)) + "</input>"


def _port_map(layer: Layer, body: Body) -> str:
    count = len(layer.inputs)
    return "".join(
        f'<{tag} external_port_id="{port}" internal_layer_id="{position}"/>'
        for tag, positions, first in [
            ("input", body.parameters, count - len(body.parameters)),
            ("output", body.results, count),
        ]
        for port, position in enumerate(positions, first)
    )


def _layout(x: Array, is_channels_first: bool) -> str:
    spatial = ",".join("DHW"[5 - x.rank :])
    return f"[N,C,{spatial}]" if is_channels_first else f"[N,{spatial},C]"
