"""Constants, placeholders, calls, and operators that pass their input through."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from toco_py.errors import Unsupported
from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder


@converts("Const", "HostConst")
def ConvertConstOperator(b: Builder, node: Node) -> Array:
    return node.importer.source.tensors.constant(b, node.attr("value"))


@converts("Placeholder", "PlaceholderV2", "LegacyFedInput")
def ConvertPlaceholderOperator(b: Builder, node: Node, *unused: Array) -> Array:
    raise Unsupported("the outputs need this placeholder; add it to --input_arrays, or give it a value with --freeze")


@converts("Identity", "RefIdentity", "Snapshot", "StopGradient", "PreventGradient", "CheckNumerics", "CheckNumericsV2")
@converts("PlaceholderWithDefault", "GuaranteeConst", "DeepCopy", "Print")
def ConvertIdentityOperator(b: Builder, node: Node, x: Any, *surplus: Any) -> Any:
    """Old graph rewriters left further inputs on Identity nodes, and TOCO ignores them."""
    return [x]


@converts("IdentityN")
def ConvertIdentityNOperator(b: Builder, node: Node, *inputs: Any) -> Sequence[Any]:
    return inputs


@converts("NoOp", "Assert", "ControlTrigger", "PrintV2")
def ConvertNoOpOperator(b: Builder, node: Node, *unused: Any) -> Sequence[Any]:
    return []


@converts("PartitionedCall", "StatefulPartitionedCall")
def ConvertPartitionedCallOperator(b: Builder, node: Node, *arguments: Any) -> Sequence[Any]:
    function = node.attr("f")
    return node.importer.call(function.name, arguments, function.attr)
