"""Variables: reading them, and changing them as a whole or in parts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

from toco_py.decompositions.segments import scatter_into
from toco_py.errors import Unsupported
from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.converters.delegation import convert_as, with_op
from toco_py.frontend.tensorflow.graph.effects import SCATTERS
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.frontend.tensorflow.graph.values import Value
from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ops import segments
from toco_py.ops.builder import Builder

if TYPE_CHECKING:
    from toco_py.frontend.tensorflow.state.resources import VariableHandle

VariableOrFrozen: TypeAlias = "VariableHandle | Array"  # freezing leaves some operators a constant in its place


def read(b: Builder, variable: VariableOrFrozen) -> Array:
    return variable if isinstance(variable, Array) else variable.read(b)


def write(b: Builder, node: Node, variable: VariableOrFrozen, value: Array) -> Sequence[Value]:
    if isinstance(variable, Array):
        raise Unsupported(
            "it assigns to a variable that was frozen; fix the training flag with --freeze, or cut it off"
        )
    variable.assign(b, value)
    return [] if node.op.startswith("Resource") or node.op.endswith("VariableOp") else [variable]


@converts("VarHandleOp", "Variable", "VariableV2")
def ConvertVariableOperator(b: Builder, node: Node) -> Value:
    from toco_py.frontend.tensorflow.state.resources import Resources, VariableHandle

    variable = node.importer.source.cached(Resources).handle(VariableHandle, node, b.source)
    return variable if node.op == "VarHandleOp" else variable.read(b)


@converts("ReadVariableOp", "_ReadVariablesOp")
def ConvertReadVariableOperator(b: Builder, node: Node, *variables: VariableOrFrozen) -> Sequence[Array]:
    return [read(b, variable) for variable in variables]


@converts("VariableShape")
def ConvertVariableShapeOperator(b: Builder, node: Node, variable: VariableOrFrozen) -> Array:
    return b.cast(b.shape(read(b, variable)), node.dtype("out_type"))


@converts("VarIsInitializedOp", "IsVariableInitialized")
def ConvertVariableIsInitializedOperator(b: Builder, node: Node, variable: VariableOrFrozen) -> Array:
    read(b, variable)
    return b.constant(True, dtypes.bool_)


@converts("DisableCopyOnRead")
def ConvertDisableCopyOnReadOperator(b: Builder, node: Node, variable: VariableOrFrozen) -> Sequence[Array]:
    return []


@converts("ResourceGather")
def ConvertResourceGatherOperator(b: Builder, node: Node, variable: VariableOrFrozen, indices: Array) -> Array:
    batch_dims = node.attr("batch_dims")
    axis = batch_dims + indices.rank if batch_dims < 0 else batch_dims
    return convert_as("GatherV2", b, node, read(b, variable), indices, b.constant(axis, dtypes.int32))


@converts("ResourceGatherNd")
def ConvertResourceGatherNdOperator(b: Builder, node: Node, variable: VariableOrFrozen, indices: Array) -> Array:
    return convert_as("GatherNd", b, node, read(b, variable), indices)


@converts("Assign", "AssignVariableOp")
def ConvertAssignOperator(b: Builder, node: Node, variable: VariableOrFrozen, value: Array) -> Sequence[Value]:
    return write(b, node, variable, value)


@converts("AssignAdd", "AssignAddVariableOp")
def ConvertAssignAddOperator(b: Builder, node: Node, variable: VariableOrFrozen, value: Array) -> Sequence[Value]:
    return write(b, node, variable, read(b, variable) + value)


@converts("AssignSub", "AssignSubVariableOp")
def ConvertAssignSubOperator(b: Builder, node: Node, variable: VariableOrFrozen, value: Array) -> Sequence[Value]:
    return write(b, node, variable, read(b, variable) - value)


@converts("StridedSliceAssign", "ResourceStridedSliceAssign")
def ConvertStridedSliceAssignOperator(
    b: Builder, node: Node, variable: VariableOrFrozen, *operands: Array
) -> Sequence[Value]:
    return write(b, node, variable, convert_as("TensorStridedSliceUpdate", b, node, read(b, variable), *operands))


@converts(*(f"{prefix}Scatter{kind}" for prefix in ("", "Resource") for kind in SCATTERS))
def ConvertScatterOperator(
    b: Builder, node: Node, variable: VariableOrFrozen, indices: Array, updates: Array
) -> Sequence[Value]:
    old, kind = read(b, variable), node.op.partition("Scatter")[2]
    if not kind.startswith("Nd"):  # the indices pick rows, and a scalar update serves them all
        updates = b.broadcast_to(updates, [*b.dims(indices), *b.dims(old)[1:]])
        updates, indices = b.reshape(updates, [-1, *b.dims(old)[1:]]), b.reshape(indices, [-1, 1])
    if kind in ("Mul", "Div"):
        factors = scatter_into(b, b.full_like(old, 1), indices, updates, segments.SegmentProd)
        return write(b, node, variable, old * factors if kind == "Mul" else old / factors)
    plain = with_op(node, f"TensorScatter{kind.removeprefix('Nd')}")
    return write(b, node, variable, convert_as(plain.op, b, plain, old, indices, updates))
