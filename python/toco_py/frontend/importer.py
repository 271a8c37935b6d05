"""Sends each needed node to its converter, and inlines functions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from toco_py.errors import ConversionError, Invalid, Unsupported
from toco_py.frontend.converter_map import converter_map
from toco_py.frontend.node import Node, Tensor, index_nodes, tensor_name
from toco_py.frontend.ordering import ancestors
from toco_py.frontend.source import Source
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.options import Options

# What a converter raises when a damaged graph hands it operands that TensorFlow would not accept either.
MALFORMED = (ValueError, TypeError, IndexError, KeyError, AttributeError, ArithmeticError, AssertionError)


class UnknownOperator(Exception):
    pass


class Importer:
    def __init__(self, source: Source, b: Builder, options: Options) -> None:
        self.source, self.b, self.options = source, b, options
        self.converters = converter_map()
        self.prefix = ""  # of the names of nodes in the function being inlined
        self.calls: list[str] = []

    def run(self, feeds: Mapping[Tensor, Any], fetches: Sequence[Tensor]) -> list[Any]:
        """The values of tensors of the main graph."""
        try:
            return self.convert_graph(self.source.nodes, feeds, fetches)
        except UnknownOperator:
            raise self.unknown_operators(feeds, fetches) from None

    def convert_graph(
        self, nodes: Mapping[str, Node], feeds: Mapping[Tensor, Any], fetches: Sequence[Tensor]
    ) -> list[Any]:
        values = dict(feeds)
        for node in ancestors(nodes, [tensor[0] for tensor in fetches if tensor not in feeds], feeds):
            outputs = self.convert_node(node, [self.lookup(values, tensor) for tensor in node.inputs])
            for index, value in enumerate(outputs):
                values.setdefault((node.name, index), value)
        return [self.lookup(values, tensor) for tensor in fetches]

    def lookup(self, values: Mapping[Tensor, Any], tensor: Tensor) -> Any:
        value = values.get(tensor)
        if value is None:
            name = self.prefix + tensor[0]
            raise ConversionError(f"node {name!r} has no output {tensor[1]} that can be converted.", [name])
        return value

    def convert_node(self, node: Node, inputs: list[Any]) -> Sequence[Any]:
        name = self.b.source = self.prefix + node.name
        node.importer = self
        converter = self.converters.get(node.op)
        try:
            if converter is not None:
                result = converter(self.b, node, *inputs)
            elif node.op in self.source.functions:
                result = self.call(node.op, inputs, node.proto.attr)
            else:
                raise UnknownOperator
        except (Unsupported, Invalid) as error:
            raise ConversionError(f"node {name!r} ({node.op}): {error}.", [name]) from error
        except MALFORMED as error:
            message = f"node {name!r} ({node.op}) has inputs or attributes that do not fit it: {inputs} ({error})."
            raise ConversionError(message, [name]) from error
        outputs = result if isinstance(result, list | tuple) else (result,)
        for index, value in enumerate(outputs):
            if type(value) is Array and not value.name:
                value.name = tensor_name((name, index))
        return outputs

    def call(self, name: str, arguments: Sequence[Any], attributes: Mapping[str, Any] | None = None) -> list[Any]:
        """Inline a function of the graph's library."""
        function = self.source.functions.get(name)
        if function is None:
            raise Invalid(f"the function {name!r} is not in the graph")
        if name in self.calls:
            raise Unsupported(f"the function {name!r} is recursive")
        parameters = function.signature.input_arg
        if len(parameters) != len(arguments):
            raise Invalid(f"the function {name!r} takes {len(parameters)} arguments, not {len(arguments)}")
        nodes = index_nodes(function.node_def, attributes)
        for node in nodes.values():
            node.inputs = [_function_tensor(nodes, text) for text in node.proto.input if text[:1] != "^"]
        fetches = [
            _function_tensor(nodes, function.ret.get(result.name, "")) for result in function.signature.output_arg
        ]
        outer, source = self.prefix, self.b.source
        self.prefix = f"{source}/"
        self.calls.append(name)
        try:
            return self.convert_graph(nodes, {(p.name, 0): value for p, value in zip(parameters, arguments)}, fetches)
        finally:
            self.calls.pop()
            self.prefix, self.b.source = outer, source

    def unknown_operators(self, feeds: Mapping[Tensor, Any], fetches: Sequence[Tensor]) -> ConversionError:
        """One error that names every operator without a converter."""
        functions, seen = self.source.functions, set()
        found: dict[str, list[str]] = {}
        pending = [
            node.proto for node in ancestors(self.source.nodes, [t[0] for t in fetches if t not in feeds], feeds)
        ]
        for proto in pending:
            called = [proto.op, *(f.name for value in proto.attr.values() for f in (value.func, *value.list.func))]
            for name in called:
                if name in functions and name not in seen:
                    seen.add(name)
                    pending += functions[name].node_def
            if proto.op not in self.converters and proto.op not in functions:
                found.setdefault(proto.op, []).append(proto.name)
        named = ", ".join(f"{op} (node {names[0]!r})" for op, names in sorted(found.items()))
        advice = "Cut them off with --input_arrays or --output_arrays, or pass --allow_custom_ops."
        return ConversionError(
            f"unsupported operators: {named}. {advice}", [n for names in found.values() for n in names]
        )


def _function_tensor(nodes: Mapping[str, Node], text: str) -> Tensor:
    """In a function, a tensor is `argument`, or `node:output:i` with i counting within that output."""
    name, _, rest = text.partition(":")
    if not rest or name not in nodes:
        return name, 0
    output, _, index = rest.partition(":")
    before = 0
    for group, types in nodes[name].output_groups():
        if group == output:
            return name, before + int(index or 0)
        before += len(types)
    return name, int(index or 0)
