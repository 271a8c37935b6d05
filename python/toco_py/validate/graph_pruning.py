"""Cuts out of a GraphDef exactly what TensorFlow has to run, and checks that running it touches no other file."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from toco_py.frontend.tensorflow.converter_map import converter_map
from toco_py.frontend.tensorflow.files import protos
from toco_py.frontend.tensorflow.files.protos import Proto
from toco_py.frontend.tensorflow.graph.node import Tensor, parse_tensor
from toco_py.frontend.tensorflow.importer import inlining
from toco_py.frontend.tensorflow.importer.composite_functions import implemented
from toco_py.frontend.tensorflow.importer.functions import Library

READS_FILE = {  # the operand that names the file, and which of the model's files it may be
    **dict.fromkeys(["Restore", "RestoreV2", "RestoreSlice"], (0, "checkpoint")),
    **dict.fromkeys(["InitializeTableFromTextFile", "InitializeTableFromTextFileV2"], (1, "asset")),
}


class UnsafeGraph(Exception):
    """TensorFlow must not be given this graph."""


def functions_named(node: Proto) -> list[str]:
    return [f.name for value in node.attr.values() for f in (value.func, *value.list.func) if f.name]


def _only_computes(module: bytes) -> bool:
    """A custom call may do anything, and one in a branch that was dropped has never met a converter."""
    from toco_py.frontend.stablehlo.bytecode.reader import read_module
    from toco_py.frontend.stablehlo.converter_map import is_convertible

    return all(map(is_convertible, read_module(memoryview(module)).walk()))


class GraphPruner:
    def __init__(self, data: bytes) -> None:
        self.graph = protos.message_type("GraphDef").FromString(data)
        self.nodes = {node.name: node for node in self.graph.node}
        self.functions = {function.signature.name: function for function in self.graph.library.function}
        self.library = Library(self.functions)
        self.fed: dict[Tensor, str] = {}
        self.files: dict[str, str] = {}  # for each placeholder that is fed a path: "checkpoint" or "asset"

    def feed(self, tensor: Tensor, dtype: int) -> str:
        """The name of a placeholder of any shape that takes the tensor's place."""
        if tensor not in self.fed:
            node = protos.message_type("NodeDef")(name=f"toco-py/fed/{len(self.fed)}", op="Placeholder")
            self._add(node)
            node.attr["dtype"].type = dtype
            self.fed[tensor] = node.name
        return f"{self.fed[tensor]}:0"

    def fetch(self, tensor: Tensor) -> str:
        return f"{self.fed[tensor]}:0" if tensor in self.fed else f"{tensor[0]}:{tensor[1]}"

    def needed(self, roots: Iterable[str], inline: bool) -> dict[str, Proto]:
        """The roots and all that they wait for. Inlining gives the nodes of functions the importer's names."""
        found: dict[str, Proto] = {}
        pending = list(roots)
        replaced = {name for name, _ in self.fed}
        while pending:
            name = pending.pop()
            if name in found or name not in self.nodes:
                continue
            node = found[name] = self.nodes[name]
            if inline and (function := inlining.callee(self.library, node)):
                for inner in inlining.inline(self.library, node, function):
                    self._add(inner)
            inputs = [text for text in node.input if text[:1] != "^" or text[1:] not in replaced]
            node.input[:] = [self.fed.get(parse_tensor(text), text) for text in inputs]
            pending += [parse_tensor(text.lstrip("^"))[0] for text in node.input]
        return found

    def serialized(self, nodes: Mapping[str, Proto]) -> bytes:
        graph = type(self.graph)(versions=self.graph.versions)
        graph.node.extend({**nodes, **{name: self.nodes[name] for name in self.fed.values()}}.values())
        graph.library.function.extend(self._called(graph.node))
        for node in graph.node:
            self._make_safe(node, top_level=True)
            node.device = ""
            for key in {"_class", "_output_shapes"}.intersection(node.attr):
                del node.attr[key]
        for function in graph.library.function:
            for node in function.node_def:
                self._make_safe(node, top_level=False)
        return bytes(graph.SerializeToString())

    def _called(self, nodes: Iterable[Proto]) -> Iterator[Proto]:
        pending, seen = list(nodes), set()
        for node in pending:
            for name in [node.op, *functions_named(node)]:
                if name in self.functions and name not in seen:
                    seen.add(name)
                    if (operator := implemented(self.library, name)) and operator.is_stub:
                        raise UnsafeGraph(f"it has only a stub for {operator.name}")
                    pending += self.functions[name].node_def
                    yield self.functions[name]

    def _make_safe(self, node: Proto, top_level: bool) -> None:
        """An operator that has a converter only computes, but for those that are looked at here."""
        named = f"node {node.name!r} ({node.op})"
        if node.op in READS_FILE:
            operand, kind = READS_FILE[node.op]
            paths = [self._origin(text) for text in node.input[operand : operand + 1]]
            if not top_level or [self.files.get(path) for path in paths] != [kind]:
                raise UnsafeGraph(f"{named} names the file to read by itself")
        elif node.op not in converter_map() and node.op not in self.functions:
            raise UnsafeGraph(f"it would also run {named}")
        if node.op == "XlaCallModule" and not _only_computes(node.attr["module"].s):
            raise UnsafeGraph(f"{named} holds an operation that cannot be checked")
        if "output_stream" in node.attr and b"://" in node.attr["output_stream"].s:
            raise UnsafeGraph(f"{named} would write a file")
        if any(value.HasField("placeholder") for value in node.attr.values()):
            raise UnsafeGraph(f"{named} takes an attribute from its caller, so it cannot be checked")
        for name in functions_named(node):
            if name not in self.functions:  # TensorFlow would run the operator of that name
                raise UnsafeGraph(f"{named} calls {name!r}, which is not one of the graph's functions")
        if "debug_urls" in node.attr:  # the files and servers to which DebugIdentity sends its operand
            del node.attr["debug_urls"]

    def _origin(self, text: str) -> str:
        name = parse_tensor(text)[0]
        for _ in self.nodes:
            if name not in self.nodes or self.nodes[name].op != "Identity":
                break
            name = parse_tensor(self.nodes[name].input[0])[0]
        return f"{name}:0"

    def _add(self, node: Proto) -> None:
        if self.nodes.setdefault(node.name, node) is not node:
            raise UnsafeGraph(f"two nodes would be named {node.name!r}")
