"""The bound on attributes whose value multiplies the work of converting a node."""

from __future__ import annotations

from toco_py.errors import Unsupported
from toco_py.frontend.tensorflow.graph.node import Node

MAX_COUNT = 4096


def bounded_count(node: Node, name: str) -> int:
    count = node.int_attr(name)
    if count > MAX_COUNT:
        raise Unsupported(f"{name} is {count}; the limit is {MAX_COUNT}")
    return count
