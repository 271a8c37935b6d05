"""Calls, conditionals and loops, and the ops that only annotate a program."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from toco_py.errors import Invalid, Unsupported
from toco_py.frontend.stablehlo import patterns
from toco_py.frontend.stablehlo.bytecode.tables import TOKEN
from toco_py.frontend.stablehlo.converter_map import converts
from toco_py.frontend.stablehlo.importer import Node
from toco_py.frontend.stablehlo.values import (
    Value,
    compact,
    whole,
)
from toco_py.ir import dims, dtypes
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.control import cond, while_loop
from toco_py.ops.elementwise import Cast

MAX_FOLDED_TRIPS = 64  # of a loop that reads only constants, such as the rounds that make a random key
MAX_MESSAGE_LENGTH = 300
LINEAR_ALGEBRA = ("@lapack_", "@cusolver", "@hipsolver", "@Eigh", "@Qr", "@LuDecomposition", "@ProductOf")


@converts("call", takes_broadcasts=True)
def ConvertCallOperator(b: Builder, node: Node, *arguments: Value) -> Sequence[Value]:
    return node.importer.run(node.importer.function(node.op.get("callee", str)), arguments, {})


@converts("composite", "custom_call", takes_broadcasts=True)
def ConvertNamedCallOperator(b: Builder, node: Node, *operands: Value) -> Value | Sequence[Value]:
    """A composite that has no converter of its own is inlined."""
    importer, target = node.importer, node.target
    converter = importer.converter(target)
    if node.op.name == "composite" and (converter is None or any(compact(x).dtype.kind == "c" for x in operands)):
        return importer.run(importer.function(node.op.get("decomposition", str)), operands, {})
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


def _require_tensors(node: Node) -> None:
    if node.importer.is_mapping:
        raise Unsupported("a reduction, scatter or sort has a loop or a conditional inside; use jnp.where there")


@converts("if")
def ConvertIfOperator(b: Builder, node: Node, predicate: Array) -> Sequence[Array]:
    _require_tensors(node)
    then_branch, else_branch = node.op.regions
    return cond(b, predicate, lambda: node.run(then_branch), lambda: node.run(else_branch))


@converts("case")
def ConvertCaseOperator(b: Builder, node: Node, index: Array) -> Sequence[Array]:
    """A binary search for the branch. An index out of range takes the last."""
    _require_tensors(node)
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


@converts("while", takes_broadcasts=True)
def ConvertWhileOperator(b: Builder, node: Node, *operands: Value) -> Sequence[Value]:
    _require_tensors(node)
    condition, body = node.op.regions
    read = [*operands, *(node.values[value] for value in condition.captures() | body.captures())]
    if all(compact(x).constant for x in read):
        operands = _run_while_constant(b, node, operands)
    # JAX passes a loop's weights as variables that never change; they must stay constants inside it.
    varying = [at for at, (x, y) in enumerate(zip(body.parameters, body.results, strict=True)) if x != y]
    counter = _find_counter(node, operands)

    def with_variables(variables: Sequence[Value]) -> list[Value]:
        replaced = dict(zip(varying, variables))
        return [replaced.get(at, x) for at, x in enumerate(operands)]

    def step(*variables: Array) -> list[Array]:
        arguments = with_variables(variables)
        if counter:
            node.importer.bounds[compact(arguments[counter.position])] = counter.first, counter.last
        results = node.importer.run(body, arguments, node.values)
        return [whole(b, results[at]) for at in varying]

    initial = [whole(b, operands[at]) for at in varying]
    shapes = [x.shape for x in initial]
    return with_variables(
        while_loop(b, lambda *now: node.run(condition, *with_variables(now))[0], step, initial, shapes)
    )


def _run_while_constant(b: Builder, node: Node, initial: tuple[Value, ...]) -> tuple[Value, ...]:
    """The variables after the last trip, or as they were if there are too many trips."""
    condition, body = node.op.regions
    variables = initial
    for _ in range(MAX_FOLDED_TRIPS):
        if not all(compact(x).constant for x in variables):
            break
        if node.run(condition, *variables)[0].splat is False:
            return variables
        variables = tuple(node.run(body, *variables))
    return initial


class _Counter(NamedTuple):
    position: int
    first: int
    last: dims.Dim


def _find_counter(node: Node, operands: Sequence[Value]) -> _Counter | None:
    """The variable that goes up by 1 from a constant while it is below a size, as in lax.scan and lax.fori_loop."""
    (condition, body), producers = node.op.regions, node.importer.module.producers

    def known(value: int) -> dims.Dim | None:
        operation = producers.get(value)
        if operation and operation.name == "constant":
            return int(operation.get("value", np.ndarray).item())
        if value in condition.parameters:
            at = condition.parameters.index(value)
            x = operands[at] if body.parameters[at] == body.results[at] else None
        else:
            x = node.values.get(value) if value in condition.captures() | body.captures() else None
        return x.elements()[0] if isinstance(x, Array) else None

    test = producers.get(condition.results[0])
    if test is None or patterns.op_name(test) != "LT" or test.operands[0] not in condition.parameters:
        return None
    position = condition.parameters.index(test.operands[0])
    start, increment = compact(operands[position]), producers.get(body.results[position])
    if start.dtype.kind != "i" or not start.constant or increment is None or increment.name != "add":
        return None
    limit = known(test.operands[1])
    if limit is None or increment.operands[0] != body.parameters[position] or known(increment.operands[1]) != 1:
        return None
    return _Counter(position, int(start.value.item()), limit - 1)
