"""For converters that are stated in terms of another TensorFlow operator."""

from __future__ import annotations

import copy

from toco_py.frontend.tensorflow.converter_map import converter_map
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder


def convert_as(op: str, b: Builder, node: Node, *inputs: Array) -> Array:
    """Runs the converter of `op`, an operator with one output, on this node's attributes."""
    output: Array = converter_map()[op](b, node, *inputs)
    return output


def with_op(node: Node, op: str) -> Node:
    """A copy for a converter that reads `node.op`, or needs the attribute defaults of `op`."""
    renamed = copy.copy(node)
    renamed.op = op
    return renamed
