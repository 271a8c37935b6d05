"""Linear systems and factorisations of batches of square matrices."""

from __future__ import annotations

import numpy as np

from toco_py.errors import Invalid
from toco_py.ir import dims
from toco_py.ir.model import Array, Type
from toco_py.ir.op import ALL, Op
from toco_py.ops.operands import common_dtype, require


def _check_square(x: Array) -> None:
    require(x.rank >= 2 and dims.may_equal(*x.shape[-2:]), f"needs square matrices, not {x}")


class Solve(Op):
    """x such that matrices @ x = right; the operands have the same batch shape."""

    data = ALL

    def infer(self, matrices: Array, right: Array) -> Type:
        _check_square(matrices)
        return common_dtype(matrices, right), dims.unify(matrices.shape[:-1], right.shape[:-1]) + right.shape[-1:]

    def evaluate(self, matrices: np.ndarray, right: np.ndarray) -> np.ndarray:
        wide = np.result_type(right.dtype, np.float64)
        try:
            return np.linalg.solve(matrices.astype(wide), right.astype(wide))
        except np.linalg.LinAlgError:
            raise Invalid("the matrix is not invertible") from None


class Pivots(Op):
    """For each matrix, a vector whose product is its determinant."""

    def infer(self, matrices: Array) -> Type:
        _check_square(matrices)
        return matrices.dtype, matrices.shape[:-1]

    def evaluate(self, matrices: np.ndarray) -> np.ndarray:
        sign, logarithm = np.linalg.slogdet(matrices.astype(np.result_type(matrices.dtype, np.float64)))
        size = matrices.shape[-1]
        return np.asarray(np.exp(logarithm / size)[..., None] * np.where(np.arange(size) == 0, sign[..., None], 1))


class Cholesky(Op):
    """Reads the lower triangle. A matrix that is not positive definite gives a lower triangle of NaN."""

    def infer(self, matrices: Array) -> Type:
        _check_square(matrices)
        return matrices.type

    def evaluate(self, matrices: np.ndarray) -> np.ndarray:
        result = np.empty_like(matrices)
        for at in np.ndindex(matrices.shape[:-2]):
            try:
                result[at] = np.linalg.cholesky(matrices[at].astype(np.result_type(matrices.dtype, np.float64)))
            except np.linalg.LinAlgError:
                result[at] = np.tril(np.full_like(matrices[at], np.nan))
        return result
