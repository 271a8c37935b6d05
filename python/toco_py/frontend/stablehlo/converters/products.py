"""Matrix products."""

from __future__ import annotations

import numpy as np

from toco_py.decompositions.einsum import contract
from toco_py.frontend.stablehlo.converter_map import converts
from toco_py.frontend.stablehlo.importer import Node
from toco_py.ir import dims, dtypes
from toco_py.ir.dtypes import int32
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.image import ResizeBilinear
from toco_py.ops.shapes import Transpose

MAX_RESIZE_WEIGHTS = 1 << 22
RESIZE_ROUNDING = 3e-7  # of a coordinate in float32, for each pixel of the axis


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
    if len(inner) == 1 and not batch and node.dtype == x.dtype and (resized := _as_resize(b, x, y, *inner[0])):
        return resized
    # Weights go on the right. So does an operand that ends in a free axis, as the values in attention do.
    swaps = (
        x.is_constant
        if x.is_constant != y.is_constant
        else bool(rows and right) and left[-1] in rows and right[-1] in left
    )
    dtype = int32 if node.dtype == dtypes.bool_ else node.dtype
    order = shared + columns + rows if swaps else shared + rows + columns
    operands = [(b.cast(x, dtype), "".join(left)), (b.cast(y, dtype), "".join(right))][:: -1 if swaps else 1]
    product, labels = contract(b, *operands[0], *operands[1], result=order)
    return b.cast(b.transpose(product, map(labels.index, shared + rows + columns)), node.dtype)


def _as_resize(b: Builder, x: Array, y: Array, x_axis: int, y_axis: int) -> Array | None:
    """jax.image.resize multiplies each axis of an image by a matrix of interpolation weights."""
    image, axis, matrix, inner = (y, y_axis, x, x_axis) if x.constant else (x, x_axis, y, y_axis)
    if image.rank != 4 or matrix.rank != 2 or not matrix.constant or not image.dtype == matrix.dtype == dtypes.float32:
        return None
    moved = image.made_by(Transpose)  # the product along the other axis
    source, perm = (moved.inputs[0], moved.op.perm) if moved else (image, (0, 1, 2, 3))
    sizes, (old, new) = dims.static(source.shape[1:3]), matrix.static_shape[:: -1 if inner else 1]
    if (
        perm[axis] not in (1, 2)
        or sizes is None
        or matrix.constant.files
        or not 0 < old * max(old, new) <= MAX_RESIZE_WEIGHTS
    ):
        return None
    op = ResizeBilinear(half_pixel=True)
    wanted = op.evaluate(np.eye(old, dtype=np.float32).reshape(1, 1, old, old), np.array([1, new]))[0, 0]
    if not np.allclose(matrix.value if inner else matrix.value.T, wanted, rtol=0, atol=RESIZE_ROUNDING * old):
        return None
    resized = b.emit(op, source, b.vector([new if at == perm[axis] else size for at, size in enumerate(sizes, 1)]))
    return b.move_axis(b.transpose(resized, perm), axis, 0 if x.constant else -1)


@converts("dot")
def ConvertDotOperator(b: Builder, node: Node, x: Array, y: Array) -> Array:
    left, right = "mk"[-x.rank :], "kn"[: y.rank]
    return contract(b, b.cast(x, node.dtype), left, b.cast(y, node.dtype), right, result=left[:-1] + right[1:])[0]
