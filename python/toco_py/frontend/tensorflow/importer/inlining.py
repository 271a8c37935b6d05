"""Puts the nodes of called functions into the main graph, under the names that the importer gives them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from toco_py.errors import ConversionError
from toco_py.frontend.tensorflow.files import protos
from toco_py.frontend.tensorflow.files.protos import Proto
from toco_py.frontend.tensorflow.graph.node import Tensor, tensor_name
from toco_py.frontend.tensorflow.graph.ordering import MERGES, ancestors
from toco_py.frontend.tensorflow.graph.source import Source
from toco_py.frontend.tensorflow.importer.composite_functions import implemented
from toco_py.frontend.tensorflow.importer.functions import MAX_INLINED_NODES, Library
from toco_py.frontend.tensorflow.state.restore_map import CALLS


def callee(library: Library, node: Proto) -> str | None:
    """The function that a plain call runs."""
    name = node.attr["f"].func.name if node.op in CALLS and "f" in node.attr else node.op
    return name if name in library.definitions else None


def inline(library: Library, call: Proto, name: str, keeps_controls: bool = True) -> list[Proto]:
    """The function's nodes. The call itself becomes an IdentityN of their results."""
    signature, node_def = library.definitions[name].signature, protos.message_type("NodeDef")
    bound = call.attr["f"].func.attr if call.op in CALLS else call.attr
    body = library.function(name, bound)
    prefix, waits = f"{call.name}/", [text for text in call.input if text[:1] == "^"]

    def renamed(tensors: Iterable[Tensor], controls: Iterable[str]) -> list[str]:
        edges = [f"^{prefix}{name}" for name in controls if keeps_controls]
        return [*(prefix + tensor_name(tensor) for tensor in tensors), *edges]

    def type_of(argument: Proto) -> int:
        return int(argument.type or bound[argument.type_attr].type)

    nodes = []
    for parameter, argument in zip(signature.input_arg, call.input):
        nodes.append(node_def(name=prefix + parameter.name, op="Identity", input=[argument, *waits]))
        nodes[-1].attr["T"].type = type_of(parameter)
    for node in body.nodes.values():
        attributes = {key: value for key in node.proto.attr if (value := node.attr_value(key)) is not None}
        inputs = renamed(node.inputs, node.controls)
        nodes.append(node_def(name=prefix + node.name, op=node.op, input=inputs, attr=attributes))
    types = list(map(type_of, signature.output_arg))
    call.op = "IdentityN" if types else "NoOp"
    call.input[:] = [*renamed(body.results, body.targets), *waits]
    for key in set(call.attr) - {"_output_shapes"}:
        del call.attr[key]
    if types:
        call.attr["T"].list.type.extend(types)
    return nodes


def with_calls_inlined(source: Source) -> Source:
    """A SavedModel's saver and initialisers stay as they are."""
    outputs = [port.tensor[0] for ports in source.signatures.values() for port in ports.outputs.values()]
    roots = {node.name for node in ancestors(source.nodes, outputs, (), True)} if outputs else set(source.nodes)

    def inline_all(graph: Proto) -> None:
        library = Library({function.signature.name: function for function in graph.library.function})
        graph.node.extend(list(_inlined(library, [node for node in graph.node if node.name in roots])))

    return source.edited(inline_all)


def _inlined(library: Library, nodes: list[Proto]) -> Iterator[Proto]:
    given = len(nodes)
    for at, node in enumerate(nodes):
        name = callee(library, node)
        if name and not ((operator := implemented(library, name)) and (operator.is_stub or operator.is_fusable)):
            # Control edges that order nothing would make what is behind a cut wait for what is before it.
            has_branches = any(inner.op in MERGES for inner in library.definitions[name].node_def)
            nodes += inline(library, node, name, library.summary(name).has_effects or has_branches)
            if len(nodes) > given + MAX_INLINED_NODES:
                raise ConversionError(f"the graph's functions have more than {MAX_INLINED_NODES} nodes when inlined.")
        if at >= given:
            yield node
