"""Variables: reading them, and changing them as a whole or in parts."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from toco_py.decompositions.segments import scatter_into
from toco_py.errors import Unsupported
from toco_py.frontend.tensorflow.converter_map import converts, find_converter
from toco_py.frontend.tensorflow.graph.effects import SCATTERS
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ops import segments
from toco_py.ops.builder import Builder


def read(b: Builder, variable: Any) -> Array:
    """Freezing leaves some operators reading a constant where the variable was."""
    return variable if isinstance(variable, Array) else variable.read(b)


def _write(b: Builder, node: Node, variable: Any, value: Array) -> Sequence[Any]:
    if isinstance(variable, Array):
        raise Unsupported(
            "it assigns to a variable that was frozen; fix the training flag with --freeze, or cut it off"
        )
    variable.assign(b, value)
    return [] if node.op.startswith("Resource") or node.op.endswith("VariableOp") else [variable]


def _as(op: str, b: Builder, node: Node, *inputs: Array) -> Array:
    """The same node as the operator that works on plain tensors."""
    converter = find_converter(op)
    assert converter
    return converter(b, node, *inputs)


@converts("VarHandleOp", "Variable", "VariableV2")
def ConvertVariableOperator(b: Builder, node: Node) -> Any:
    from toco_py.frontend.tensorflow.state.resources import Resources, VariableHandle

    variable = node.importer.source.cached(Resources).handle(VariableHandle, node, b.source)
    return variable if node.op == "VarHandleOp" else variable.read(b)


@converts("ReadVariableOp", "_ReadVariablesOp")
def ConvertReadVariableOperator(b: Builder, node: Node, *variables: Any) -> Sequence[Array]:
    return [read(b, variable) for variable in variables]


@converts("VariableShape")
def ConvertVariableShapeOperator(b: Builder, node: Node, variable: Any) -> Array:
    return b.cast(b.shape(read(b, variable)), node.dtype("out_type"))


@converts("VarIsInitializedOp", "IsVariableInitialized")
def ConvertVariableIsInitializedOperator(b: Builder, node: Node, variable: Any) -> Array:
    read(b, variable)
    return b.constant(True, dtypes.bool_)


@converts("DisableCopyOnRead")
def ConvertDisableCopyOnReadOperator(b: Builder, node: Node, variable: Any) -> Sequence[Array]:
    return []


@converts("ResourceGather")
def ConvertResourceGatherOperator(b: Builder, node: Node, variable: Any, indices: Array) -> Array:
    batch_dims = node.attr("batch_dims")
    axis = batch_dims + indices.rank if batch_dims < 0 else batch_dims
    return _as("GatherV2", b, node, read(b, variable), indices, b.constant(axis, dtypes.int32))


@converts("ResourceGatherNd")
def ConvertResourceGatherNdOperator(b: Builder, node: Node, variable: Any, indices: Array) -> Array:
    return _as("GatherNd", b, node, read(b, variable), indices)


@converts("Assign", "AssignVariableOp")
def ConvertAssignOperator(b: Builder, node: Node, variable: Any, value: Array) -> Sequence[Any]:
    return _write(b, node, variable, value)


@converts("AssignAdd", "AssignAddVariableOp")
def ConvertAssignAddOperator(b: Builder, node: Node, variable: Any, value: Array) -> Sequence[Any]:
    return _write(b, node, variable, read(b, variable) + value)


@converts("AssignSub", "AssignSubVariableOp")
def ConvertAssignSubOperator(b: Builder, node: Node, variable: Any, value: Array) -> Sequence[Any]:
    return _write(b, node, variable, read(b, variable) - value)


@converts("StridedSliceAssign", "ResourceStridedSliceAssign")
def ConvertStridedSliceAssignOperator(b: Builder, node: Node, variable: Any, *operands: Array) -> Sequence[Any]:
    return _write(b, node, variable, _as("TensorStridedSliceUpdate", b, node, read(b, variable), *operands))


@converts(*(f"{prefix}Scatter{kind}" for prefix in ("", "Resource") for kind in SCATTERS))
def ConvertScatterOperator(b: Builder, node: Node, variable: Any, indices: Array, updates: Array) -> Sequence[Any]:
    old, kind = read(b, variable), node.op.partition("Scatter")[2]
    if not kind.startswith("Nd"):  # the indices pick rows, and a scalar update serves them all
        updates = b.broadcast_to(updates, [*b.dims(indices), *b.dims(old)[1:]])
        updates, indices = b.reshape(updates, [-1, *b.dims(old)[1:]]), b.reshape(indices, [-1, 1])
    if kind in ("Mul", "Div"):
        factors = scatter_into(b, b.full_like(old, 1), indices, updates, segments.SegmentProd)
        return _write(b, node, variable, old * factors if kind == "Mul" else old / factors)
    plain = copy.copy(node)
    plain.op = f"TensorScatter{kind.removeprefix('Nd')}"
    return _write(b, node, variable, _as(plain.op, b, plain, old, indices, updates))
