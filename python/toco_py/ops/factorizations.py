"""Orthogonal factorisations of batches of real matrices. Vectors are columns.

The sign of a singular vector or an eigenvector is arbitrary. Here its element of largest magnitude is positive; of a
pair of singular vectors, that holds for the right one.
"""

from __future__ import annotations

import numpy as np

from toco_py.errors import Unsupported
from toco_py.ir import dims
from toco_py.ir.dims import Dim
from toco_py.ir.model import Array, Type
from toco_py.ir.op import Op
from toco_py.ops.operands import require


def _matrix_sizes(x: Array) -> tuple[dims.Shape, Dim, Dim, Dim]:
    """The batch shape, the rows, the columns, and the smaller of the two."""
    require(x.rank >= 2, f"needs matrices, not {x}")
    if x.dtype.kind == "c":
        raise Unsupported("complex matrices cannot be factorised; use the real matrix [[re, -im], [im, re]]")
    if x.dtype.itemsize < 4:
        raise Unsupported(f"{x} has too few digits to be factorised; cast it to float32")
    rows, columns = x.shape[-2:]
    if type(rows) is int and type(columns) is int:
        return x.shape[:-2], rows, columns, min(rows, columns)
    return x.shape[:-2], rows, columns, rows if rows == columns else dims.derived("min", rows, columns)


def _finite(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """float64 matrices that LAPACK accepts, and a factor that is NaN for each one that is not finite."""
    is_finite = np.isfinite(matrices).all((-2, -1), keepdims=True)
    return np.where(is_finite, matrices, 0).astype(np.float64), np.where(is_finite, 1, np.nan)


def _signs(vectors: np.ndarray) -> np.ndarray:
    if not vectors.size:
        return vectors[..., :1, :]
    return np.asarray(np.sign(np.take_along_axis(vectors, np.abs(vectors).argmax(-2, keepdims=True), -2)))


class Qr(Op):
    """Q and R, with the signs that Householder's method gives."""

    full: bool

    def infer(self, x: Array) -> list[Type]:
        batch, rows, columns, fewer = _matrix_sizes(x)
        inner = rows if self.full else fewer
        return [(x.dtype, (*batch, rows, inner)), (x.dtype, (*batch, inner, columns))]

    def evaluate(self, x: np.ndarray) -> list[np.ndarray]:
        return list(np.linalg.qr(x.astype(np.float64), "complete" if self.full else "reduced"))


class Svd(Op):
    """The singular values in descending order, U and V."""

    full: bool

    def infer(self, x: Array) -> list[Type]:
        batch, rows, columns, fewer = _matrix_sizes(x)
        vectors = [(x.dtype, (*batch, size, size if self.full else fewer)) for size in (rows, columns)]
        return [(x.dtype, (*batch, fewer)), *vectors]

    def evaluate(self, x: np.ndarray) -> list[np.ndarray]:
        x, factor = _finite(x)
        u, values, v = np.linalg.svd(x, self.full)
        v, count = v.swapaxes(-2, -1), values.shape[-1]
        signs = _signs(v)
        if count:
            u[..., :count] *= signs[..., :count]
        return [values * factor[..., 0], u * factor, v * signs * factor]


class SymmetricEigen(Op):
    """The eigenvalues in ascending order, and the eigenvectors. Reads the lower triangle."""

    def infer(self, x: Array) -> list[Type]:
        batch, rows, columns, _ = _matrix_sizes(x)
        require(dims.may_equal(rows, columns), f"needs square matrices, not {x}")
        (size,) = dims.unify((rows,), (columns,))
        return [(x.dtype, (*batch, size)), (x.dtype, (*batch, size, size))]

    def evaluate(self, x: np.ndarray) -> list[np.ndarray]:
        x, factor = _finite(np.tril(x))
        values, vectors = np.linalg.eigh(x)
        return [values * factor[..., 0], vectors * _signs(vectors) * factor]
