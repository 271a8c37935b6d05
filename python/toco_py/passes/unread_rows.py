"""Leaves out the work on rows that a slice throws away, as a classifier does with all tokens but the first."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from toco_py.ir import dims
from toco_py.ir.model import Array, Graph, Operator
from toco_py.ops.activations import LogSoftmax, Softmax
from toco_py.ops.builder import Builder
from toco_py.ops.elementwise import Elementwise
from toco_py.ops.linear import Dense, MatMul
from toco_py.ops.reductions import Reduce
from toco_py.ops.shapes import Reshape, Transpose
from toco_py.ops.slicing import Slice


class Rows(NamedTuple):
    """The part of a tensor that is read."""

    axis: int
    start: int
    length: int
    reader: Operator  # the slice


def skip_unread_rows(graph: Graph) -> Graph:
    needed = _needed_rows(graph)
    # Elsewhere, slicing each operand would cost as much as it saves.
    readers = {rows.reader for y, rows in needed.items() if y.made_by((Dense, MatMul))}
    needed = {y: rows for y, rows in needed.items() if rows.reader in readers}
    return _narrowed(graph, needed) if needed else graph


def _needed_rows(graph: Graph) -> dict[Array, Rows]:
    """For each tensor of which all readers need the same rows, and whose producer can compute those alone."""
    wanted: dict[Array, Rows | None] = dict.fromkeys(graph.outputs)
    needed: dict[Array, Rows] = {}
    for operator in reversed(graph.operators):
        reads: Sequence[Rows | None] = [None] * len(operator.inputs)
        rows = wanted.get(operator.outputs[0]) if len(operator.outputs) == 1 else None
        if isinstance(operator.op, Slice):
            reads = [_sliced_rows(operator), None, None]
        elif rows and (axes := _operand_axes(operator, rows.axis)):
            needed[operator.outputs[0]] = rows
            reads = [None if axis is None else rows._replace(axis=axis) for axis in axes]
        for x, read in zip(operator.inputs, reads):
            wanted[x] = read if wanted.get(x, read) == read else None
    return needed


def _sliced_rows(operator: Operator) -> Rows | None:
    (x, begin, size), (y,) = operator.inputs, operator.outputs
    cut = [axis for axis in range(x.rank) if x.shape[axis] != y.shape[axis]]
    if len(cut) != 1 or not (begin.constant and size.constant) or not isinstance(length := y.shape[cut[0]], int):
        return None
    return Rows(cut[0], int(begin.value[cut[0]]), length, operator)


def _operand_axes(operator: Operator, axis: int) -> Sequence[int | None]:
    """The axis of each operand that becomes this one of the result; None for one that is read whole."""
    op, inputs, y = operator.op, operator.inputs, operator.outputs[0]
    if isinstance(op, Elementwise):
        own = [axis - y.rank + x.rank for x in inputs]
        axes = [at if at >= 0 and x.shape[at] != 1 else None for x, at in zip(inputs, own)]
        # An open size may be 1, and so broadcast.
        return axes if all(at is None or x.shape[at] == y.shape[axis] for x, at in zip(inputs, axes)) else ()
    if isinstance(op, Dense) and axis < y.rank - 1:
        return [axis, None, None]
    if isinstance(op, MatMul) and axis == y.rank - 2:
        return [inputs[0].rank - (1 if op.transpose_x else 2), None]
    if isinstance(op, Softmax | LogSoftmax) and axis != op.axis:
        return [axis]
    if isinstance(op, Reduce) and op.keep_dims and axis not in op.axes:
        return [axis]
    if isinstance(op, Transpose):
        return [op.perm[axis]]
    if isinstance(op, Reshape):
        old, place = inputs[0].shape, (dims.product(y.shape[:axis]), y.shape[axis])
        return next(([at, None] for at in range(len(old)) if (dims.product(old[:at]), old[at]) == place), ())
    return ()


def _narrowed(graph: Graph, needed: dict[Array, Rows]) -> Graph:
    copies: dict[Array, Array] = {}
    with Builder() as b:
        for operator in graph.operators:
            b.source, outputs = operator.source, operator.outputs
            inputs = [copies.get(x, x) for x in operator.inputs]
            if isinstance(operator.op, Slice) and operator.inputs[0] in needed:
                results: Sequence[Array] = inputs[:1]
            elif outputs and (rows := needed.get(outputs[0])):
                for at, axis in enumerate(_operand_axes(operator, rows.axis)):
                    if axis is not None and operator.inputs[at] not in needed:
                        inputs[at] = b.narrow(inputs[at], axis, rows.start, rows.length)
                if isinstance(operator.op, Reshape):
                    sizes = b.unstack(inputs[1])
                    inputs[1] = b.vector([*sizes[: rows.axis], rows.length, *sizes[rows.axis + 1 :]])
                results = b.apply(operator.op, inputs)
            else:
                results = b.apply(operator.op, inputs)
            for old, new in zip(outputs, results):
                copies[old] = new
                if old not in needed:
                    new.name = new.name or old.name
                    b.refine(new, [size if type(size) is int else None for size in old.shape])
        return b.finish(graph.inputs, [copies.get(y, y) for y in graph.outputs])
