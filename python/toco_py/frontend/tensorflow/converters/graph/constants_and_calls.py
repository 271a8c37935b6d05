"""Constants, placeholders, calls, and operators that pass their input through."""

from __future__ import annotations

from collections.abc import Sequence

from toco_py.errors import Unsupported
from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.frontend.tensorflow.graph.values import Value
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
def ConvertIdentityOperator(b: Builder, node: Node, x: Value, *unused: Value) -> Sequence[Value]:
    """Old graph rewriters left further inputs on Identity nodes, and TOCO ignores them."""
    return [x]


@converts("DebugIdentity", "DebugIdentityV2", "DebugIdentityV3", "DebugGradientIdentity")
def ConvertDebugIdentityOperator(b: Builder, node: Node, x: Value) -> Sequence[Value]:
    return [x]


@converts("IdentityN")
def ConvertIdentityNOperator(b: Builder, node: Node, *inputs: Value) -> Sequence[Value]:
    return inputs


@converts("NoOp", "Assert", "ControlTrigger", "PrintV2")
def ConvertNoOpOperator(b: Builder, node: Node, *unused: Value) -> Sequence[Value]:
    return []


@converts("PartitionedCall", "StatefulPartitionedCall", "BatchFunction")
def ConvertPartitionedCallOperator(b: Builder, node: Node, *arguments: Value) -> Sequence[Value]:
    """Around a BatchFunction, a server only joins the batches of several requests and splits the results again."""
    function = node.attr("f")
    return node.importer.call(function.name, arguments, function.attr)
