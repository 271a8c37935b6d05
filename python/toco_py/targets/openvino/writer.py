"""Writes the .xml and .bin files. Constants go to the .bin as the layers that read them are reached."""

from __future__ import annotations

import functools
import os
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, BinaryIO

from toco_py.errors import UsageError
from toco_py.ir.model import Array, Graph, Signature
from toco_py.ops.elementwise import Cast
from toco_py.passes.layout import channels_first
from toco_py.targets.openvino import markup
from toco_py.targets.openvino.network import Network
from toco_py.targets.openvino.weights import Weights


class XmlFile:
    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        self._layers: list[tuple[str, int]] = []

    def write(self, files: Sequence[BinaryIO]) -> None:
        if len(files) != 2:
            raise UsageError("an OpenVINO model is two files. Use save('model.xml').")
        writer = ModelWriter(self.signature, files[1])
        files[0].write(writer.document().encode(errors="backslashreplace"))
        self._layers = writer.layers

    def _written_layers(self) -> list[tuple[str, int]]:
        if not self._layers:
            with open(os.devnull, "wb") as sink:
                self.write([sink, sink])
        return self._layers

    def operator_counts(self) -> Counter[str]:
        return Counter(kind for kind, _ in self._written_layers() if kind not in ("Const", "Parameter", "Result"))

    def oldest_runtime(self) -> str:
        return f"OpenVINO opset{max(opset for _, opset in self._written_layers())}"

    def fallbacks(self) -> None:
        return None


class ModelWriter:
    def __init__(self, signature: Signature, weights: BinaryIO) -> None:
        self.signature, self.images = signature, set(signature.images)
        self.layout = "NCHW" if signature.channels_first else "NHWC"
        self.weights = Weights(weights)
        self.shared: dict[object, Any] = {}  # for kernels that keep something for the whole file
        self.layers: list[tuple[str, int]] = []
        self._name_counts = dict.fromkeys(self.signature.input_names, 1)
        self._descriptions: dict[object, str] = {}

    @functools.cached_property
    def is_static(self) -> bool:
        graph = self.signature.graph
        return all(x.is_static for operator in graph.walk() for x in (*operator.inputs, *operator.outputs))

    def unique_name(self, name: str) -> str:
        count = self._name_counts.get(name, 0)
        self._name_counts[name] = count + 1
        return self.unique_name(f"{name}#{count}") if count else name

    def described(self, x: Array) -> str:
        """The end of a port's opening tag, and its sizes."""
        text = self._descriptions.get(x.type)
        if text is None:
            sizes = "".join([f"<dim>{size if type(size) is int else -1}</dim>" for size in x.shape])
            text = self._descriptions[x.type] = f'precision="{markup.precision(x.dtype)}">{sizes}'
        return text

    def document(self) -> str:
        key, graph, input_names, output_names, *_ = self.signature
        net = Network(self)
        renamed = {x for x, name in zip(graph.inputs, input_names) if name not in output_names}
        outputs, copies = _separate_outputs(graph, renamed)
        self.images = {*self.images, *(new for new, y in zip(outputs, graph.outputs) if y in self.images)}
        ends = [*zip(graph.inputs, input_names), *zip(outputs, output_names)]
        net.names = dict(reversed(ends))
        for x in self.images:
            layout = _layout(x, self.layout)
            net.labels[x] = f'<rt_info><attribute name="layout" version="0" layout="{layout}"/></rt_info>'
        for x, name in zip(graph.inputs, input_names):
            net.parameter(x, name)
        net.add_operators(graph.operators)
        for y, copy in copies:
            net.copy(y, copy)
        for y, name in zip(outputs, output_names):
            net.source = f"{name}/result"
            net.result(y, name)
        info = self._original_orders(ends) if self.layout == "NCHW" else ""
        return f'<?xml version="1.0"?>\n<net name="{markup.escaped(key)}" version="11">\n{net}{info}</net>\n'

    def _original_orders(self, ends: Sequence[tuple[Array, str]]) -> str:
        """For each image: its name, TensorFlow's layout, and the transpose that turns TensorFlow's tensor into it."""
        entries = [
            f'<info name="{markup.escaped(name)}"><layout value="{_layout(x, "NHWC")}"/>'
            f'<order value="{markup.spelled(channels_first(x.rank))}"/></info>'
            for name, x in {name: x for x, name in ends if x in self.images}.items()
        ]
        return f"<rt_info><tensorflow_layouts>{''.join(entries)}</tensorflow_layouts></rt_info>\n"


def _separate_outputs(graph: Graph, renamed: Collection[Array]) -> tuple[list[Array], list[tuple[Array, Array]]]:
    """The outputs, and the copies that make them. Ends that share a tensor could all answer to one name."""

    def origin(y: Array) -> Array:
        while cast := y.made_by(Cast):  # the runtime drops casts between types that it holds alike
            y = cast.inputs[0]
        return y

    counts = Counter(map(origin, graph.outputs))
    latest: dict[Array, Array] = {}
    outputs, copies = [], []
    for y in graph.outputs:
        x, result = origin(y), y
        if y.constant:
            result = Array(*y.type, y.constant)
        elif y in latest or x in renamed or (y is not x and counts[x] > 1):
            result = Array(*y.type)
            copies.append((latest.get(y, y), result))
        outputs.append(result)
        latest[y] = result
    return outputs, copies


def _layout(x: Array, layout: str) -> str:
    spatial = ",".join("DHW"[5 - x.rank :])
    return f"[N,C,{spatial}]" if layout == "NCHW" else f"[N,{spatial},C]"
