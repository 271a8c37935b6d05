"""QR, LU, singular values, the eigenvalues of symmetric matrices, and matrix square roots."""

from __future__ import annotations

from collections.abc import Sequence

from toco_py.decompositions.factorizations import square_root
from toco_py.decompositions.linear_algebra import each_column, lu_factors
from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.ir.dtypes import int32
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.factorizations import Qr, Svd, SymmetricEigen


@converts("Qr")
def ConvertQrOperator(b: Builder, node: Node, matrices: Array) -> Sequence[Array]:
    return b.apply(Qr(node.attr("full_matrices")), [matrices])


@converts("Svd")
def ConvertSvdOperator(b: Builder, node: Node, matrices: Array) -> Sequence[Array]:
    return b.apply(Svd(node.attr("full_matrices")), [matrices])[: 3 if node.attr("compute_uv") else 1]


@converts("SelfAdjointEigV2")
def ConvertSelfAdjointEigOperator(b: Builder, node: Node, matrices: Array) -> Sequence[Array]:
    return b.apply(SymmetricEigen(), [matrices])[: 2 if node.attr("compute_v") else 1]


@converts("MatrixSquareRoot")
def ConvertMatrixSquareRootOperator(b: Builder, node: Node, matrices: Array) -> Array:
    return square_root(b, matrices)


@converts("Lu")
def ConvertLuOperator(b: Builder, node: Node, matrices: Array) -> Sequence[Array]:
    """The second result is the row of the matrix that each row of the product comes from."""
    factors, swaps = lu_factors(b, matrices)
    size = b.dim(swaps, -1)

    def undo_swap(done: Array, rows: Array) -> list[Array]:
        at = size - 1 - done
        other = b.narrow(swaps, -1, at, 1)
        return [b.select(b.equal(rows, at), other, b.select(b.equal(rows, other), at, rows))]

    (rows,) = each_column(b, size, undo_swap, b.full(b.shape(swaps), b.range(0, size), int32))
    return factors, b.cast(rows, node.dtype("output_idx_type"))
