"""Operands that the CPU device would place in memory that it then reads as another array's."""

from __future__ import annotations

from collections.abc import Sequence

from toco_py.ir.model import Array, Operator
from toco_py.ops.shapes import Transpose, before_reshaping
from toco_py.ops.slicing import Concat


def parts_to_copy(operators: Sequence[Operator]) -> dict[Operator, list[Array]]:
    """The parts to copy before each Concat of whole blocks.

    Such a part is computed straight into the result. A Transpose of it that only changes the layout becomes a view,
    of the memory where the part would have been.
    """
    transposed = {before_reshaping(each.inputs[0]) for each in operators if type(each.op) is Transpose}
    return {
        each: parts
        for each in operators
        if type(each.op) is Concat
        and all(size == 1 or type(size) is not int for size in each.outputs[0].shape[: each.op.axis])
        and (parts := [x for x in each.inputs if before_reshaping(x) in transposed])
    }
