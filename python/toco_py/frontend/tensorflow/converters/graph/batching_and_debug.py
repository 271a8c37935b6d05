"""Operators that servers and debuggers leave in a graph."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from toco_py.frontend.tensorflow.converter_map import converter_map, converts
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.ops.builder import Builder


@converts("DebugIdentity", "DebugIdentityV2", "DebugIdentityV3", "DebugGradientIdentity")
def ConvertDebugIdentityOperator(b: Builder, node: Node, x: Any) -> Sequence[Any]:
    return [x]


@converts("BatchFunction")
def ConvertBatchFunctionOperator(b: Builder, node: Node, *arguments: Any) -> Sequence[Any]:
    """A server joins the batches of several requests, and splits the results again."""
    return converter_map()["PartitionedCall"](b, node, *arguments)
