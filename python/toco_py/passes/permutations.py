"""How a permutation of the axes passes through an op. It passes through none that does not say so."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol, TypeAlias, TypeVar

from toco_py.ir.model import Array, Operator
from toco_py.ir.op import Op
from toco_py.ops import reductions, shapes, slicing
from toco_py.ops.elementwise import Select

Perm: TypeAlias = "tuple[int, ...]"
T = TypeVar("T")

# The operands that have an entry, or a row, for each axis of the data.
INDEX_OPERANDS: dict[type[Op], tuple[int, ...]] = {
    slicing.Slice: (1, 2),
    slicing.StridedSlice: (1, 2),
    slicing.Pad: (1,),
    slicing.MirrorPad: (1,),
    shapes.Tile: (1,),
}


class Layouts(Protocol):
    """The layout pass's builder, which can give each array of the old graph in any order of axes."""

    def in_original_order(self, x: Array) -> Array: ...
    def in_order(self, x: Array, perm: Perm) -> Array: ...
    def gather(self, x: Array, indices: Perm) -> Array: ...


def permute(items: Sequence[T], perm: Perm) -> tuple[T, ...]:
    return tuple([items[axis] for axis in perm])


def data_operands(operator: Operator) -> Sequence[Array]:
    """Those that are transposed when a permutation passes; none if it cannot."""
    op = operator.op
    if type(op) in INDEX_OPERANDS:
        return operator.inputs[:1]
    if type(op).permuted is Op.permuted or len(operator.outputs) != 1:
        return ()
    return operator.inputs if type(op) is Select else operator.inputs[op.data]


def aligned_operands(operator: Operator) -> list[Array]:
    """The computed operands whose axes mean what the result's do."""
    return [x for x in data_operands(operator) if x.constant is None and x.rank == operator.outputs[0].rank]


def push_through(b: Layouts, operator: Operator, perm: Perm) -> tuple[Op, list[Array], Perm] | None:
    """The op and operands that do the operator's work on data transposed by `perm`, and their result's order."""
    op, result_perm = operator.op, perm
    indices = INDEX_OPERANDS.get(type(op), ())
    if isinstance(op, reductions.Reduce) and not op.keep_dims:
        kept = [axis for axis in perm if axis not in op.axes]
        result_perm = tuple(map(sorted(kept).index, kept))
        op = op.replace(axes=tuple(sorted(map(perm.index, op.axes))))
    elif operator.outputs[0].rank != len(perm):
        return None
    elif isinstance(op, slicing.StridedSlice):
        op = op.replace(strides=permute(op.strides, perm))
    elif not indices:
        if (permuted := op.permuted(perm)) is None:
            return None
        op = permuted
    data = set(data_operands(operator))
    operands = []
    for at, x in enumerate(operator.inputs):
        if at in indices:
            operands.append(b.gather(b.in_original_order(x), perm))
        else:
            operands.append(b.in_order(x, perm) if x in data else b.in_original_order(x))
    return op, operands, result_perm
