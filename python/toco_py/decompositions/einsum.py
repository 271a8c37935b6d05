"""Products of two tensors whose axes are labelled with letters."""

from __future__ import annotations

import math

from toco_py.ir.model import Array
from toco_py.ops.builder import Builder


def contract(b: Builder, x: Array, left: str, y: Array, right: str, *, result: str) -> tuple[Array, str]:
    """The product as one MatMul, and its labels. A label that `result` lacks is in both operands, and is summed."""
    batch = [label for label in result if label in left and label in right]
    rows, columns = (
        [c for c in result if c in own and c not in other] for own, other in ((left, right), (right, left))
    )
    if rows and columns and result.index(columns[-1]) < result.index(rows[0]):
        return contract(b, y, right, x, left, result=result)
    inner = [label for label in left if label not in result]

    def grouped(operand: Array, labels: str, groups: list[list[str]]) -> Array:
        ordered = b.transpose(operand, [labels.index(label) for group in groups for label in group])
        if all(len(group) == 1 for group in groups):
            return ordered
        return b.reshape(ordered, [math.prod(b.dim(operand, labels.index(c)) for c in group) for group in groups])

    # Without batch axes, the rows need not merge: a matrix product broadcasts over them.
    row_groups = [rows] if batch or not rows else [[label] for label in rows]
    leading = [[label] for label in batch]
    product = b.matmul(grouped(x, left, [*leading, *row_groups, inner]), grouped(y, right, [*leading, inner, columns]))
    if any(len(group) != 1 for group in [*row_groups, columns]):
        sizes = [b.dim(x, left.index(label)) for label in rows] + [b.dim(y, right.index(label)) for label in columns]
        product = b.reshape(product, b.dims(product)[: len(batch)] + sizes)
    return product, "".join(batch + rows + columns)
