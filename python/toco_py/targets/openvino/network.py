"""Turns one graph into the layers and edges of a net, or of the body of a Loop or an If."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from toco_py.ir import dtypes
from toco_py.ir.constants import Constant
from toco_py.ir.dtypes import DType
from toco_py.ir.model import Array, Operator
from toco_py.ir.op import Op
from toco_py.ops.builder_core import EAGER_BYTES, deferred
from toco_py.ops.shapes import Shape
from toco_py.passes.layout import ChannelsFirst
from toco_py.targets.openvino import aliasing, markup, registers
from toco_py.targets.openvino.table import Layer, emits

if TYPE_CHECKING:
    from toco_py.targets.openvino.writer import ModelWriter


class Network:
    """The `w` that `emits` functions are given. One that returns no Layer has called `add` itself."""

    def __init__(self, model: ModelWriter) -> None:
        self.model = model
        self.layers: list[str] = []
        self.edges: list[str] = []
        self.ports: dict[Array, str] = {}  # where each array comes from, as an edge spells it
        self.names: dict[Array, str] = {}  # of the model's inputs and outputs
        self.labels: dict[Array, str] = {}  # their runtime information
        self.given: set[Array] = set()  # the parameters, and what is computed from their values
        self.source = ""
        self.operator: Operator  # the one being written

    def __str__(self) -> str:
        return f"<layers>\n{''.join(self.layers)}</layers>\n<edges>\n{''.join(self.edges)}</edges>\n"

    def add_operators(self, operators: Sequence[Operator]) -> None:
        kernels, cuts = emits.functions, registers.cuts(operators) | aliasing.copies(operators)
        for operator in operators:
            self.operator, self.source, op = operator, operator.source, operator.op
            op = op.inner if type(op) is ChannelsFirst else op
            inputs = operator.inputs
            if operator in cuts:
                inputs = [self.copy(x) if x in cuts[operator] else x for x in inputs]
            if type(op) is not Shape and not self.given.isdisjoint(operator.inputs):
                self.given.update(operator.outputs)
            layer = kernels[type(op)](self, op, *inputs)
            if layer is not None:
                self.add(layer, *operator.outputs)

    def add(self, layer: Layer, *outputs: Array, name: str = "") -> Any:
        """Append a layer; returns its first output."""
        sources = [self.port(x) for x in layer.inputs]
        number, count = len(self.layers), len(sources)
        name = name or self.model.unique_name(self.source or layer.type)
        text = f'<layer id="{number}" name="{markup.escaped(name)}" type="{layer.type}" version="opset{layer.opset}">'
        if layer.attributes:
            text += "<data" + "".join([f' {k}="{markup.spelled(v)}"' for k, v in layer.attributes.items()]) + "/>"
        if sources:
            text += "<input>"
            for port, source in enumerate(sources):
                text += f'<port id="{port}"/>'
                self.edges.append(f'<edge {source} to-layer="{number}" to-port="{port}"/>\n')
            text += "</input>"
        if outputs:
            text += "<output>"
            for port, y in enumerate(outputs, count):
                named = f' names="{markup.tensor_name(self.names[y])}"' if y in self.names else ""
                text += f'<port id="{port}"{named} {self.model.described(y)}{self.labels.get(y, "")}</port>'
                self.ports[y] = f'from-layer="{number}" from-port="{port}"'
            text += "</output>"
        self.model.layers.append((layer.type, layer.opset))
        self.layers.append(f"{text}{layer.children}</layer>\n")
        return outputs[0] if outputs else None

    def port(self, x: Array) -> str:
        return self.ports.get(x) or self._add_constant(x)

    def like(self, x: Array, layer: Layer) -> Array:
        """Append a layer whose one output has the type of x."""
        return self.add(layer, Array(x.dtype, x.shape))

    def copy(self, x: Array, into: Array | None = None, zero: Array | None = None) -> Array:
        """The same value in memory of its own, by a way that the runtime does not optimise out."""
        layer = Layer("GatherND", 8, [self.unsqueezed(x, [0]), zero or self.ints([0])], batch_dims=0)
        return self.add(layer, into or Array(*x.type))

    def as_weights(self, x: Array) -> Array:
        """The runtime takes weights that come from states alone for constants."""
        return x if x.constant is not None or x in self.given else self.copy_on_every_run(x)

    def copy_on_every_run(self, x: Array) -> Array:
        """A copy that the runtime cannot fold, since its index is drawn at random from [0, 1)."""
        bounds = [self.ints([1]), self.ints(0), self.ints(1)]
        draw = Layer("RandomUniform", 8, bounds, output_type=dtypes.int32, global_seed=1, op_seed=1)
        return self.copy(x, zero=self.add(draw, Array(dtypes.int32, (1,))))

    def parameter(self, x: Array, name: str = "") -> int:
        self.given.add(x)
        self.add(Layer("Parameter", 1, [], shape=x.shape, element_type=x.dtype), x, name=name)
        return len(self.layers) - 1

    def result(self, x: Array, name: str = "") -> int:
        self.add(Layer("Result", 1, [x]))
        if name:
            self.layers[-1] = self.layers[-1].replace(">", f' output_names="{markup.tensor_name(name)}">', 1)
        return len(self.layers) - 1

    def constant(self, values: Any, dtype: DType) -> Array:
        data = np.asarray(values, dtype)
        key = (dtype, data.shape, data.tobytes())
        if key not in self.model.shared:
            self.model.shared[key] = Array(dtype, data.shape, Constant(data))
        return self.model.shared[key]

    def ints(self, values: Any) -> Array:
        return self.constant(values, dtypes.int32)

    def folded(self, op: Op, x: Array, *others: Array) -> Array:
        """The op's result for constants, such as weights in a kernel's order. It is computed when it is written."""
        key = (op, x, *others)
        if key not in self.model.shared:
            self.model.shared[key] = deferred(op, [x, *others])
            self.model.shared[key].name = x.name
        return self.model.shared[key]

    def apply(self, op: Op, *inputs: Array) -> Array:
        """Write a helper op that has one output and needs no lowering; for constants it is folded."""
        if all(x.constant for x in inputs):
            return self.folded(op, *inputs)
        return self.add(emits.functions[type(op)](self, op, *inputs), Array(*op.infer(*inputs)))

    def unsqueezed(self, x: Array, axes: Iterable[int]) -> Array:
        """With a size of 1 at each of these ascending axes of the result."""
        axes, shape = list(axes), list(x.shape)
        for axis in axes:
            shape.insert(axis, 1)
        if x.constant is not None:
            return self.reshaped(x, shape)
        return self.add(Layer("Unsqueeze", 1, [x, self.ints(axes)]), Array(x.dtype, tuple(shape))) if axes else x

    def reshaped(self, x: Array, shape: Sequence[Any]) -> Array:
        """One size may be -1. The file holds bare bytes, so a constant is stored once for all its shapes."""
        if x.constant is not None:
            return self.model.shared.setdefault((x, *shape), Array(x.dtype, tuple(shape), x.constant, x.name))
        return self.add(Layer("Reshape", 1, [x, self.ints(shape)], special_zero=False), Array(x.dtype, tuple(shape)))

    def _add_constant(self, x: Array) -> str:
        assert x.constant is not None, f"{x} is read by {self.source!r} before it is made"
        name = self.model.unique_name(x.name or f"{self.source}/constant")
        if x.static_size() * x.dtype.itemsize > EAGER_BYTES and x.dtype != dtypes.string and x.splat is not None:
            layer = Layer("Broadcast", 3, [self.constant(x.splat, x.dtype), self.ints(x.shape)], mode="numpy")
        else:
            offset, size = self.model.weights.place(x)
            layer = Layer("Const", 1, [], element_type=x.dtype, shape=x.shape, offset=offset, size=size)
        self.add(layer, x, name=name)
        return self.ports[x]
