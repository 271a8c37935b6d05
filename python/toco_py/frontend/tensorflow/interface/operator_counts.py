"""Counts the TensorFlow operators that some outputs need."""

from __future__ import annotations

import collections
from collections.abc import Container, Iterator, Sequence

from toco_py.frontend.tensorflow.files.protos import Proto
from toco_py.frontend.tensorflow.graph.node import Tensor
from toco_py.frontend.tensorflow.graph.ordering import ancestors
from toco_py.frontend.tensorflow.graph.source import Source
from toco_py.frontend.tensorflow.importer.functions import Library


def needed_nodes(
    source: Source, outputs: Sequence[Tensor], fed: Container[Tensor], controls: bool = False
) -> Iterator[Proto]:
    """NodeDefs, with those of each called function once."""
    nodes = ancestors(source.nodes, [y[0] for y in outputs if y not in fed], fed, controls)
    return with_callees(Library(source.functions), [node.proto for node in nodes])


def with_callees(library: Library, nodes: Sequence[Proto]) -> Iterator[Proto]:
    pending, seen = list(nodes), set()
    for node in pending:
        yield node
        for name in library.callees(node):
            if name not in seen:
                seen.add(name)
                pending += library.definitions[name].node_def


def count_operators(source: Source, outputs: Sequence[Tensor], fed: Container[Tensor]) -> collections.Counter[str]:
    return collections.Counter(node.op for node in needed_nodes(source, outputs, fed))
