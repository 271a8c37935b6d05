"""Finds the TensorFlow node that an operator came from."""

from __future__ import annotations

from typing import TYPE_CHECKING

from toco_py.frontend.tensorflow.graph.node import Node

if TYPE_CHECKING:
    from toco_py.frontend.tensorflow.graph.source import Source


def node_named(source: Source, name: str) -> Node | None:
    """A node inside a function is named after the calls that lead to it."""
    if name in source.nodes:
        return source.nodes[name]
    inner = [node for f in source.functions.values() for node in f.node_def if name.endswith(f"/{node.name}")]
    return Node(max(inner, key=lambda node: len(node.name))) if inner else None


def operator_of(source: Source, name: str) -> str:
    if "XlaCallModule/" in name:
        return "XlaCallModule"
    node = node_named(source, name)
    return node.op if node else "no TensorFlow operator"
