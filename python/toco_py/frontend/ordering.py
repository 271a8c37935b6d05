"""Which nodes a result needs, and in which order."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping

from toco_py.errors import ConversionError
from toco_py.frontend.node import Node, Tensor


def ancestors(
    nodes: Mapping[str, Node], roots: Iterable[str], fed: Container[Tensor], controls: bool = False
) -> list[Node]:
    """The roots and all that they read, short of the fed tensors; each node comes after its inputs."""

    def inputs_of(node: Node) -> Iterator[str]:
        names = [tensor[0] for tensor in node.inputs if tensor not in fed]
        return iter(names + [name for name in node.controls if name in nodes] if controls else names)

    order: list[Node] = []
    finished: dict[str, bool] = {}
    stack: list[tuple[Node | None, Iterator[str]]] = [(None, iter(roots))]
    while stack:
        reader, pending = stack[-1]
        for name in pending:
            if name not in finished:
                if name not in nodes:
                    message = f"node {reader} reads {name!r}, which is not in the graph. Export the graph again."
                    raise ConversionError(message, [reader.name] if reader else [])
                finished[name] = False
                stack.append((nodes[name], inputs_of(nodes[name])))
                break
            if not finished[name] and reader and "NextIteration" not in (reader.op, nodes[name].op):
                raise ConversionError(f"node {reader} is on a cycle that is not a TensorFlow loop.", [reader.name])
        else:
            stack.pop()
            if reader:
                finished[reader.name] = True
                order.append(reader)
    return order
