"""Loops. Those that read only constants are computed, and a scan over layers is written out."""

from __future__ import annotations

from collections.abc import Sequence

from toco_py.frontend.stablehlo import patterns
from toco_py.frontend.stablehlo.converter_map import converts
from toco_py.frontend.stablehlo.importer import Node
from toco_py.frontend.stablehlo.values import Value, compact, whole
from toco_py.ir import dims, dtypes
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.control import while_loop

MAX_FOLDED_TRIPS = 64  # of a loop that reads only constants, such as the rounds that make a random key
MAX_FOLDED_OPERATIONS = 20_000  # in all those trips
MAX_LAYERS, MAX_UNROLLED_OPERATIONS = 128, 100_000


@converts("while", takes_broadcasts=True)
def ConvertWhileOperator(b: Builder, node: Node, *operands: Value) -> Sequence[Value]:
    node.require_tensors()
    condition, body = node.op.regions
    read = [*operands, *(node.values[value] for value in condition.captures() | body.captures())]
    if all(compact(x).constant for x in read):
        operands = _run_while_constant(b, node, operands)
    # JAX passes a loop's weights as variables that never change; they must stay constants inside it.
    varying = [at for at, (x, y) in enumerate(zip(body.parameters, body.results, strict=True)) if x != y]
    steps = _find_steps(node, operands)
    trips = _count_trips(node, operands, steps)
    if isinstance(trips, int) and _scans_layers(node, trips, operands):
        for _ in range(trips):
            operands = tuple(node.importer.run(body, operands, node.values))
        return operands

    def with_variables(variables: Sequence[Value]) -> list[Value]:
        replaced = dict(zip(varying, variables))
        return [replaced.get(at, x) for at, x in enumerate(operands)]

    def step(*variables: Array) -> list[Array]:
        arguments = with_variables(variables)
        if trips is not None:
            for at, change in steps.items():
                node.importer.counters.add(compact(arguments[at]), _first_value(operands[at]), change, trips)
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
    variables, limit = initial, node.importer.operations_done + MAX_FOLDED_OPERATIONS
    for _ in range(MAX_FOLDED_TRIPS):
        if node.importer.operations_done > limit or not all(compact(x).constant for x in variables):
            break
        if node.run(condition, *variables)[0].splat is False:
            return variables
        variables = tuple(node.run(body, *variables))
    return initial


def _count_trips(node: Node, operands: Sequence[Value], steps: dict[int, int]) -> dims.Dim | None:
    """If a variable goes up by 1 while it is below a size, as in lax.scan and lax.fori_loop."""
    (condition, body), module = node.op.regions, node.importer.module
    test = module.producers.get(condition.results[0])
    if test is None or patterns.op_name(test) != "LT" or test.operands[0] not in condition.parameters:
        return None
    position, bound = condition.parameters.index(test.operands[0]), test.operands[1]
    limit: dims.Dim | None = patterns.integer_constant(module, bound)
    if limit is None:
        fixed = {
            value: x for value, x, p, q in zip(condition.parameters, operands, body.parameters, body.results) if p == q
        }
        size = node.values.get(bound) if bound in condition.captures() else fixed.get(bound)
        limit = size.elements()[0] if isinstance(size, Array) else None
    return limit - _first_value(operands[position]) if limit is not None and steps.get(position) == 1 else None


def _find_steps(node: Node, operands: Sequence[Value]) -> dict[int, int]:
    """What each trip adds to the integers that start from a constant, by their position."""
    body, steps = node.op.regions[1], {}
    for at, x in enumerate(operands):
        if isinstance(x, Array) and x.constant and x.rank == 0 and x.dtype in (dtypes.int32, dtypes.int64):
            origin, step = patterns.without_offset(node.importer.module, body.results[at])
            if origin == body.parameters[at] and step:
                steps[at] = step
    return steps


def _first_value(x: Value) -> int:
    return int(compact(x).value.item())


def _scans_layers(node: Node, trips: int, operands: Sequence[Value]) -> bool:
    """Whether it walks along stacked weights. As a loop, it would copy and repack a layer on every trip."""
    body = node.op.regions[1]
    fixed = [x for x, before, after in zip(operands, body.parameters, body.results) if before == after]
    fixed += [node.values[value] for value in body.captures()]
    stacks = [x for x in fixed if isinstance(x, Array) and x.constant and x.rank >= 3 and min(x.static_shape[-2:]) > 1]
    if trips > MAX_LAYERS or not any(x.shape[0] == trips for x in stacks):
        return False
    return trips * node.importer.module.inlined_size(body) <= MAX_UNROLLED_OPERATIONS
