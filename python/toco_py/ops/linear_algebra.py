"""Bands, linear systems and factorisations of batches of square matrices."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from toco_py.errors import Invalid
from toco_py.ir import dims, dtypes
from toco_py.ir.model import Array, Type
from toco_py.ir.op import ALL, Op
from toco_py.ops import reductions
from toco_py.ops.complex_numbers import magnitude
from toco_py.ops.control import while_loop
from toco_py.ops.operands import common_dtype, require

if TYPE_CHECKING:
    from toco_py.ops.builder import Builder

MAX_UNROLLED = 4


def diagonal_numbers(b: Builder, rows: Any, columns: Any) -> Array:
    """The column minus the row, for each element of a matrix."""
    return b.range(0, columns) - b.expand_dims(b.range(0, rows), 1)


def band_part(b: Builder, x: Array, below: Any, above: Any) -> Array:
    """Zeros outside the band. A negative count keeps the whole triangle."""
    require(x.rank >= 2, f"needs matrices, not {x}")
    numbers, (below, above) = diagonal_numbers(b, b.dim(x, -2), b.dim(x, -1)), b.alike(below, above)
    below, above = (b.select(count < 0, dtypes.INT32_MAX, count) for count in (below, above))
    return b.select((numbers >= -below) & (numbers <= above), x, 0)


def _check_square(x: Array) -> None:
    require(x.rank >= 2 and dims.may_equal(*x.shape[-2:]), f"needs square matrices, not {x}")


def _each_column(b: Builder, size: Any, step: Callable[..., Sequence[Array]], *state: Array) -> Sequence[Array]:
    if type(size) is int and size <= MAX_UNROLLED:
        for column in range(size):
            state = tuple(step(b.constant(column, dtypes.int32), *state))
        return state
    initial = [b.constant(0, dtypes.int32), *state]
    shapes = [x.shape for x in initial]
    return while_loop(b, lambda at, *_: at < size, lambda at, *now: [at + 1, *step(at, *now)], initial, shapes)[1:]


def _eliminate(b: Builder, system: Array) -> Sequence[Array]:
    """Gauss-Jordan with partial pivoting: the reduced system, and pivots whose product is the determinant."""
    size, batch_rank = b.dim(system, -2), system.rank - 2
    places = b.range(0, size)

    def step(at: Array, system: Array, pivots: Array) -> list[Array]:
        candidates = b.select(places >= at, magnitude(b, b.gather(system, at, -1)), -1)
        best = b.expand_dims(b.emit(reductions.ArgMax(batch_rank, dtypes.int32), candidates), -1)
        is_here = b.equal(places, at)
        system = b.gather(system, b.select(is_here, best, b.select(b.equal(places, best), at, places)), -2, batch_rank)
        column = b.narrow(system, -1, at, 1)
        pivot = b.narrow(column, -2, at, 1)
        row = b.narrow(system, -2, at, 1) / b.select(b.equal(pivot, 0), 1, pivot)
        signed = b.squeeze(pivot, [-1]) * b.cast(b.select(b.equal(best, at), 1, -1), system.dtype)
        return [b.select(b.expand_dims(is_here, 1), row, system - column * row), b.select(is_here, signed, pivots)]

    return _each_column(b, size, step, system, b.full(b.dims(system)[:-1], 1, system.dtype))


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

    def expand(self, b: Builder, matrices: Array, right: Array) -> Array:
        return b.narrow(_eliminate(b, b.concat([matrices, right], -1))[0], -1, b.dim(matrices, -1), b.dim(right, -1))


class Pivots(Op):
    """For each matrix, a vector whose product is its determinant."""

    def infer(self, matrices: Array) -> Type:
        _check_square(matrices)
        return matrices.dtype, matrices.shape[:-1]

    def evaluate(self, matrices: np.ndarray) -> np.ndarray:
        sign, logarithm = np.linalg.slogdet(matrices.astype(np.result_type(matrices.dtype, np.float64)))
        size = matrices.shape[-1]
        return np.exp(logarithm / size)[..., None] * np.where(np.arange(size) == 0, sign[..., None], 1)

    def expand(self, b: Builder, matrices: Array) -> Array:
        return _eliminate(b, matrices)[1]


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

    def expand(self, b: Builder, matrices: Array) -> Array:
        size = b.dim(matrices, -1)
        places = b.range(0, size)

        def step(at: Array, rest: Array) -> list[Array]:
            column = b.narrow(rest, -1, at, 1)
            pivot = b.narrow(column, -2, at, 1)
            column = column / b.select(pivot > 0, b.sqrt(pivot), np.nan)
            updated = b.select(b.equal(places, at), column, rest - column * b.swap_last_axes(column))
            return [b.select(places < at, rest, updated)]

        factor = band_part(b, _each_column(b, size, step, matrices)[0], -1, 0)
        return band_part(b, b.select(b.all(b.equal(factor, factor), [-2, -1], True), factor, np.nan), -1, 0)
