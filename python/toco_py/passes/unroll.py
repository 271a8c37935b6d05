"""Unrolls loops of known length, for devices that run no loops. All trips read the same weights."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from toco_py.analysis.liveness import live_loop_variables, pruned
from toco_py.ir.model import Array, Model
from toco_py.ops.builder import Builder
from toco_py.ops.control import While
from toco_py.ops.indexing import Gather
from toco_py.ops.slicing import Concat, Slice, UpdateSlice
from toco_py.passes.rewriter import Rules, rewrite
from toco_py.passes.rules import movement

MAX_TRIPS, MAX_OPERATORS = 1000, 20_000  # of one loop; a longer one stays a loop

unrolling = Rules()
constant_indices = Rules()  # the reads and writes of lists, once their indices are known


def unroll_loops(model: Model, rules: Rules = unrolling) -> Model:
    if not any(rules.apply_to(signature.graph) for signature in model):
        return model
    return rewrite(rewrite(model, rules), Rules(constant_indices, movement.rewrites))


@unrolling(While)
def unroll(b: Builder, op: While, *operands: Array) -> Sequence[Array] | None:
    trips = trip_count(b, op, operands, lambda condition: condition.splat)
    if trips is None:
        return None
    forget_names(op)
    count = len(op.body.outputs)
    variables, captures = list(operands[:count]), operands[count:]
    for _ in range(trips):
        variables = b.inline(op.body, [*variables, *captures])
    return [joined_rows(b, x) for x in variables]


def forget_names(op: While) -> None:
    """Of a loop that this sweep has traced: no tensor of TensorFlow's has the value of one single trip."""
    for y in (y for graph in op.subgraphs for operator in graph.walk() for y in operator.outputs):
        y.name = ""


def trip_count(b: Builder, op: While, operands: Sequence[Array], holds: Callable[[Array], float | None]) -> int | None:
    """The trips until `holds` says that the condition is false; None if it cannot tell, or they are past the limits.

    Only the variables that the condition depends on are run, in a graph that is thrown away.
    """
    if any(operator.op.has_effects for operator in op.condition.operators):
        return None
    size = sum(1 for graph in op.subgraphs for _ in graph.walk())
    tested = live_loop_variables(op.condition, op.body, [])
    step, values = pruned(op.body, tested), list(operands)
    with b.inside():
        for trips in range(min(MAX_TRIPS, MAX_OPERATORS // max(size, 1)) + 1):
            goes_on = holds(b.inline(op.condition, values)[0])
            if not goes_on:
                return None if goes_on is None else trips
            for at, y in zip(tested, b.inline(step, values)):
                values[at] = y
            if trips and not any(values[at].constant or values[at].shape != operands[at].shape for at in tested):
                return None  # nothing counts the trips
    return None


def joined_rows(b: Builder, rows: Array) -> Array:
    """A list that was written row by row, as one concatenation."""
    written: dict[int, Array] = {}
    while (write := rows.made_by(UpdateSlice)) and write.inputs[2].constant and rows.is_static:
        earlier, row, begin = write.inputs
        if row.shape != (1, *rows.shape[1:]):
            break
        written.setdefault(int(begin.value[0]), row)  # the last write wins
        rows, b.source = earlier, write.source
    if not written:
        return rows
    parts, end = [], 0
    for index in sorted(written):
        parts += [b.narrow(rows, 0, end, index - end), written[index]]
        end = index + 1
    return b.concat([*parts, b.narrow(rows, 0, end, -1)], 0)


@constant_indices(UpdateSlice)
def update_by_concatenation(b: Builder, op: UpdateSlice, x: Array, update: Array, begin: Array) -> Array | None:
    if not (begin.constant and x.is_static and update.is_static):
        return None
    starts, sizes = begin.value.tolist(), list(update.static_shape)
    for axis, whole in enumerate(x.static_shape):  # the block grows to the whole size, one axis at a time
        start, end = starts[axis], starts[axis] + sizes[axis]
        starts[axis], sizes[axis] = 0, whole
        around = b.slice(x, starts, sizes)
        update = b.concat([b.narrow(around, axis, 0, start), update, b.narrow(around, axis, end, -1)], axis)
    return update


@constant_indices(Gather)
def gather_one_row(b: Builder, op: Gather, x: Array, index: Array) -> Array | None:
    return b.pick(x, index.value.item(), op.axis) if index.constant and index.rank == 0 else None


@constant_indices(Slice)
def read_written_row(b: Builder, op: Slice, rows: Array, begin: Array, size: Array) -> Array | None:
    """The next layer's loop reads what this one wrote."""
    joined = rows.made_by(Concat)
    if joined is None or joined.op.axis != 0 or len(joined.inputs) != rows.shape[0] or not begin.constant:
        return None
    is_row = rows.is_static and op.infer(rows, begin, size)[1] == (1, *rows.shape[1:])
    return joined.inputs[int(begin.value[0])] if is_row else None
