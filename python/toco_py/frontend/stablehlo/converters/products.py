"""Matrix products."""

from __future__ import annotations

from toco_py.decompositions.einsum import contract
from toco_py.frontend.stablehlo.converter_map import converts
from toco_py.frontend.stablehlo.importer import Node
from toco_py.ir import dtypes
from toco_py.ir.dtypes import int32
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder


@converts("dot_general")
def ConvertDotGeneralOperator(b: Builder, node: Node, x: Array, y: Array) -> Array:
    left, right = [chr(axis) for axis in range(x.rank)], [chr(x.rank + axis) for axis in range(y.rank)]
    batch, inner = (
        list(zip(node.op.integers(f"lhs_{kind}_dimensions"), node.op.integers(f"rhs_{kind}_dimensions"), strict=True))
        for kind in ("batching", "contracting")
    )
    for x_axis, y_axis in batch + inner:
        right[y_axis] = left[x_axis]
    shared = "".join(left[axis] for axis, _ in batch)
    rows = "".join(label for label in left if label not in right)
    columns = "".join(label for label in right if label not in left)
    if any(x.shape[axis] == 0 for axis, _ in inner):
        sizes = dict(zip(left + right, b.dims(x) + b.dims(y)))
        return b.full([sizes[label] for label in shared + rows + columns], 0, node.dtype)
    # Weights go on the right. So does an operand that ends in a free axis, as the values in attention do.
    swaps = x.is_constant if x.is_constant != y.is_constant else bool(rows) and left[-1] in rows and right[-1] in left
    dtype = int32 if node.dtype == dtypes.bool_ else node.dtype
    order = shared + columns + rows if swaps else shared + rows + columns
    operands = [(b.cast(x, dtype), "".join(left)), (b.cast(y, dtype), "".join(right))][:: -1 if swaps else 1]
    product, labels = contract(b, *operands[0], *operands[1], result=order)
    return b.cast(b.transpose(product, map(labels.index, shared + rows + columns)), node.dtype)


@converts("dot")
def ConvertDotOperator(b: Builder, node: Node, x: Array, y: Array) -> Array:
    left, right = "mk"[-x.rank :], "kn"[: y.rank]
    return contract(b, b.cast(x, node.dtype), left, b.cast(y, node.dtype), right, result=left[:-1] + right[1:])[0]
