"""Cross products, linear systems, determinants and Cholesky factors."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from toco_py.decompositions.complex_numbers import conjugate, magnitude
from toco_py.decompositions.linear_algebra import band_part, eye
from toco_py.errors import Unsupported
from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.ir import dims
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.factorizations import Svd
from toco_py.ops.linear_algebra import Cholesky, Pivots, Solve
from toco_py.ops.operands import require


@converts("Cross")
def ConvertCrossOperator(b: Builder, node: Node, x: Array, y: Array) -> Array:
    require(x.rank and dims.may_equal(dims.unify(x.shape, y.shape)[-1], 3), "the last axis must have size 3")
    after, before = [1, 2, 0], [2, 0, 1]
    return b.gather(x, after, -1) * b.gather(y, before, -1) - b.gather(x, before, -1) * b.gather(y, after, -1)


@converts("MatrixSolve")
def ConvertMatrixSolveOperator(b: Builder, node: Node, matrices: Array, right: Array) -> Array:
    if node.attr("adjoint"):
        matrices = b.swap_last_axes(conjugate(b, matrices))
    return b.emit(Solve(), matrices, right)


@converts("MatrixInverse")
def ConvertMatrixInverseOperator(b: Builder, node: Node, matrices: Array) -> Array:
    size = b.dim(matrices, -1)
    identity = eye(b, size, size, matrices.dtype)
    return ConvertMatrixSolveOperator(b, node, matrices, b.broadcast_to(identity, b.shape(matrices)))


@converts("MatrixTriangularSolve")
def ConvertTriangularSolveOperator(b: Builder, node: Node, matrices: Array, right: Array) -> Array:
    matrices = band_part(b, matrices, *((-1, 0) if node.attr("lower") else (0, -1)))
    batch = b.dims(b.sum(matrices, [-1], True) + right)[:-2]
    return ConvertMatrixSolveOperator(b, node, *(b.broadcast_to(x, batch + b.dims(x)[-2:]) for x in (matrices, right)))


@converts("MatrixSolveLs")
def ConvertLeastSquaresOperator(b: Builder, node: Node, matrices: Array, right: Array, penalty: Array) -> Array:
    """By the normal equations, as TensorFlow's fast form does; or else by singular values, with no penalty."""
    if not node.attr("fast"):
        values, u, v = b.apply(Svd(full=False), [matrices])
        values = b.expand_dims(values, -1)
        cutoff = b.max(values, [-2], True) * b.cast(b.dim(values, -2), values.dtype) * np.finfo(values.dtype).eps
        return b.matmul(v, b.select(values > cutoff, b.matmul(u, right, transpose_x=True) / values, 0))
    sizes = dims.static(matrices.shape[-2:])
    if sizes is None:
        raise Unsupported("least squares needs matrices of a known size; see --input_shapes")
    adjoint, (rows, columns) = b.swap_last_axes(conjugate(b, matrices)), sizes
    size = min(rows, columns)
    ridge = eye(b, size, size, matrices.dtype) * b.cast(penalty, matrices.dtype)
    if rows >= columns:
        return b.emit(Solve(), b.matmul(adjoint, matrices) + ridge, b.matmul(adjoint, right))
    return b.matmul(adjoint, b.emit(Solve(), b.matmul(matrices, adjoint) + ridge, right))


@converts("MatrixDeterminant")
def ConvertDeterminantOperator(b: Builder, node: Node, matrices: Array) -> Array:
    return b.prod(b.emit(Pivots(), matrices), [-1])


@converts("LogMatrixDeterminant")
def ConvertLogDeterminantOperator(b: Builder, node: Node, matrices: Array) -> Sequence[Array]:
    pivots = b.emit(Pivots(), matrices)
    return b.prod(b.sign(pivots), [-1]), b.sum(b.cast(b.log(magnitude(b, pivots)), pivots.dtype), [-1])


@converts("Cholesky")
def ConvertCholeskyOperator(b: Builder, node: Node, matrices: Array) -> Array:
    return b.emit(Cholesky(), matrices)
