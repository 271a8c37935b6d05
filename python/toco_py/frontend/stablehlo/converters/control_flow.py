"""Calls and conditionals, and the ops that only annotate a program."""

from __future__ import annotations

from collections.abc import Sequence

from toco_py.errors import Invalid, Unsupported
from toco_py.frontend.stablehlo.bytecode.tables import TOKEN
from toco_py.frontend.stablehlo.converter_map import converts
from toco_py.frontend.stablehlo.importer import Node
from toco_py.frontend.stablehlo.values import Value, compact, whole
from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.control import cond
from toco_py.ops.elementwise import Cast

MAX_MESSAGE_LENGTH = 300
LINEAR_ALGEBRA = ("@lapack_", "@cusolver", "@hipsolver", "@Eigh", "@Qr", "@LuDecomposition", "@ProductOf")


@converts("call", takes_broadcasts=True)
def ConvertCallOperator(b: Builder, node: Node, *arguments: Value) -> Sequence[Value]:
    return node.call(str(node.op.callee), arguments)


@converts("composite", "custom_call", takes_broadcasts=True)
def ConvertNamedCallOperator(b: Builder, node: Node, *operands: Value) -> Value | Sequence[Value]:
    """A composite that has no converter of its own is inlined."""
    target, decomposition = str(node.op.target), node.op.callee
    converter = node.importer.converter(target)
    if decomposition and (converter is None or any(compact(x).dtype.kind == "c" for x in operands)):
        return node.call(decomposition, operands)
    if converter is None:
        advice = "compute it outside the model" if target.startswith(LINEAR_ALGEBRA) else "write it in jax.numpy"
        raise Unsupported(f"the custom call {target[1:]!r:.80} has no converter; {advice}")
    return converter.function(b, node, *(operands if converter.takes_broadcasts else [whole(b, x) for x in operands]))


@converts("optimization_barrier", "@Sharding", "@annotate_device_placement", "@LayoutConstraint", takes_broadcasts=True)
@converts("sdy.sharding_constraint", "sdy.reshard", "builtin.unrealized_conversion_cast", takes_broadcasts=True)
@converts("@xla.sdy.FuncResultSharding", takes_broadcasts=True)
def ConvertAnnotationOperator(b: Builder, node: Node, *operands: Value) -> Sequence[Value]:
    return operands


@converts("create_token", "after_all")
def ConvertTokenOperator(b: Builder, node: Node, *tokens: Array) -> Array:
    return b.constant([], TOKEN.dtype)


@converts("@shape_assertion")
def ConvertShapeAssertionOperator(b: Builder, node: Node, holds: Array, *sizes: Array) -> Sequence[Array]:
    """Checked where the sizes are known. A file has no way to check the others."""
    if holds.splat is False:
        message = node.op.get("error_message", str).split(" Please see ")[0]
        for index, size in enumerate(sizes):
            message = message.replace(f"{{{index}}}", str(size.elements()[0]))
        raise Invalid(f"{message[:MAX_MESSAGE_LENGTH].rstrip('. ')}. Check --input_shapes")
    return []


@converts("rng", "rng_bit_generator")
def ConvertRandomOperator(b: Builder, node: Node, *operands: Array) -> Array:
    raise Unsupported("its random numbers differ from device to device; use keys of JAX's default kind, threefry")


@converts("if")
def ConvertIfOperator(b: Builder, node: Node, predicate: Array) -> Sequence[Array]:
    node.require_tensors()
    then_branch, else_branch = node.op.regions
    return cond(b, predicate, lambda: node.run(then_branch), lambda: node.run(else_branch))


@converts("case")
def ConvertCaseOperator(b: Builder, node: Node, index: Array) -> Sequence[Array]:
    """A binary search for the branch. An index out of range takes the last."""
    node.require_tensors()
    branches = node.op.regions
    widened = index.made_by(Cast)
    if len(branches) == 2 and widened and widened.inputs[0].dtype == dtypes.bool_:  # lax.cond
        return cond(b, widened.inputs[0], lambda: node.run(branches[1]), lambda: node.run(branches[0]))
    chosen = b.select(index < 0, len(branches), index)

    def among(first: int, end: int) -> Sequence[Array]:
        if end - first <= 1:
            return node.run(branches[first])
        middle = (first + end) // 2
        return cond(b, chosen < middle, lambda: among(first, middle), lambda: among(middle, end))

    return among(0, len(branches))
