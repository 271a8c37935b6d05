"""QR by Householder reflections; singular values and eigenvalues by Jacobi rotations; matrix square roots."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from toco_py.decompositions import decomposes
from toco_py.decompositions.complex_numbers import magnitude
from toco_py.decompositions.linear_algebra import band_part, diagonal_numbers, each_column, eye, smaller
from toco_py.ir.dtypes import int32
from toco_py.ir.model import Array, Size
from toco_py.ops import reductions
from toco_py.ops.builder import Builder
from toco_py.ops.control import while_loop
from toco_py.ops.factorizations import Qr, Svd, SymmetricEigen
from toco_py.ops.linear_algebra import Solve

ROUNDING = 2.0**-24  # of float32
TINY = 1e-30
MAX_SWEEPS = 30  # about eight are enough for a matrix of any size
MAX_ROOT_STEPS = 50
SETTLED_CHANGE = 5e-3
# The 2 x 2 symmetric matrix that each pair of rows must make diagonal: its two diagonal elements, and the other one.
Blocks: TypeAlias = "tuple[Array, Array, Array]"


def _largest(b: Builder, x: Array, axes: Sequence[int]) -> Array:
    """A divisor that keeps squares from overflowing and vanishing."""
    return b.maximum(b.max(magnitude(b, x), axes, True), TINY)


def _reflected(b: Builder, x: Array, normal: Array) -> Array:
    return x - normal * b.sum(normal * x, [-2], True)


def reflections(b: Builder, x: Array) -> Sequence[Array]:
    """Reflects x until it is upper triangular. Also gives the normals, as columns of length 0 or the root of 2."""
    *batch, height, width = b.dims(x)
    count, rows = smaller(b, height, width), b.expand_dims(b.range(0, height), 1)

    def reduce_column(at: Array, r: Array, normals: Array) -> list[Array]:
        column = b.select(rows >= at, b.narrow(r, -1, at, 1), 0)
        column /= _largest(b, column, [-2])
        first, rest = b.narrow(column, -2, at, 1), b.sum(b.square(b.select(rows > at, column, 0)), [-2], True)
        length = b.sqrt(b.square(first) + rest)
        normal = b.select(b.equal(rows, at), first + b.select(first < 0, -length, length), column)
        normal = b.select(rest <= TINY, 0, normal / b.sqrt(b.maximum(length * (length + b.abs(first)), TINY)))
        return [_reflected(b, r, normal), b.select(b.equal(b.range(0, count), at), normal, normals)]

    r, normals = each_column(b, count, reduce_column, x, b.full([*batch, height, count], 0, x.dtype))
    return band_part(b, r, 0, -1), normals


def product_of_reflections(b: Builder, normals: Array, width: Size) -> Array:
    """Its first `width` columns."""
    *batch, height, count = b.dims(normals)

    def reflect(done: Array, q: Array) -> list[Array]:
        return [_reflected(b, q, b.narrow(normals, -1, count - 1 - done, 1))]

    identity = b.full([*batch, height, width], eye(b, height, width, normals.dtype), normals.dtype)
    return each_column(b, count, reflect, identity)[0]


@decomposes(Qr)
def householder(b: Builder, op: Qr, x: Array) -> Sequence[Array]:
    r, normals = reflections(b, x)
    inner = b.dim(normals, -2 if op.full else -1)
    return product_of_reflections(b, normals, inner), b.narrow(r, -2, 0, inner)


def _jacobi(
    b: Builder, x: Array, blocks: Callable[[Array, Size], Blocks], negligible: float, is_two_sided: bool
) -> tuple[Array, Array]:
    """Rotates pairs of rows until their blocks are diagonal. Gives the result, and the product of the rotations.

    Each step pairs the upper half with the lower half. The rows then change places as in a round-robin tournament, so
    they end in any order. An odd number gets a further row, which is 0 in both results.
    """
    *batch, count, width = b.dims(x)
    half = (count + 1) // 2
    size = half * 2
    x = b.pad(x, [*[(0, 0)] * len(batch), (0, size - count), (0, size - count if is_two_sided else 0)])
    places, width = b.range(0, size), b.dim(x, -1)
    upper = b.select(places < 2, places * half, places - 1)
    order = b.select(places < half, upper, b.select(places < size - 1, places + 1, half - 1))
    order = b.select(b.less(half, 2), places, order)
    tolerance = (b.sqrt(b.cast(width, x.dtype)) + 2) * ROUNDING

    def step(done: Array, quiet: Array, x: Array, rotations: Array) -> list[Array]:
        first, second, mixed = blocks(x, half)
        bound = b.sqrt(b.abs(first * second)) * tolerance + negligible
        gap, twice = second - first, mixed * 2
        divisor = b.abs(gap) + b.sqrt(b.square(gap) + b.square(twice))
        tangent = b.select(b.abs(mixed) <= bound, 0, b.select(gap < 0, -twice, twice) / b.maximum(divisor, TINY))
        cosine = b.rsqrt(b.square(tangent) + 1)
        sine = tangent * cosine

        def rotated(y: Array) -> Array:
            top, bottom = b.narrow(y, -2, 0, half), b.narrow(y, -2, half, half)
            return b.gather(b.concat([top * cosine - bottom * sine, top * sine + bottom * cosine], -2), order, -2)

        x = rotated(b.swap_last_axes(rotated(x))) if is_two_sided else rotated(x)
        return [done + 1, b.select(b.any(b.abs(mixed) > bound), 0, quiet + 1), x, rotated(rotations)]

    def goes_on(done: Array, quiet: Array, *unused: Array) -> Array:
        return (quiet < size - 1) & (done < size * MAX_SWEEPS)

    zero = b.constant(0, int32)
    initial = [zero, zero, x, b.full([*batch, size, count], eye(b, size, count, x.dtype), x.dtype)]
    *_, x, rotations = while_loop(b, goes_on, step, initial, [y.shape for y in initial])
    return x, rotations


def _largest_signs(b: Builder, rows: Array) -> Array:
    """Of each row's element of largest magnitude, as a column."""
    last = rows.rank - 1
    largest = b.expand_dims(b.emit(reductions.ArgMax(last, int32), b.abs(rows)), -1)
    return b.sign(b.gather(rows, largest, last, last))


def _sorted_rows(b: Builder, keys: Array, vectors: Array, *others: Array) -> list[Array]:
    """The keys in descending order, and the vectors with length 1 and their signs fixed; `others` change alike.

    Rounding has let the lengths drift a little, and the keys with their squares. The row that made the number even is
    left out.
    """
    squares, batch_rank = b.sum(b.square(vectors), [-1]), vectors.rank - 2
    keys, order = b.top_k(b.select(squares < 0.5, -1 / TINY, keys / b.maximum(squares, TINY)), b.dim(vectors, -1))
    rows = [b.gather(y, order, -2, batch_rank) for y in (vectors, *others)]
    factors = b.rsqrt(b.sum(b.square(rows[0]), [-1], True)) * _largest_signs(b, rows[0])
    return [keys, *(y * factors for y in rows)]


@decomposes(Svd)
def singular_values(b: Builder, op: Svd, x: Array) -> Sequence[Array]:
    """V makes the columns orthogonal. Taking U from their QR keeps it orthonormal where singular values are 0."""
    height, width = b.dims(x)[-2:]
    if type(height) is int and (type(width) is not int or height < width):
        values, v, u = singular_values(b, op, b.swap_last_axes(x))
        signs = _largest_signs(b, b.swap_last_axes(v))
        paired = b.narrow(signs, -2, 0, b.dim(values, -1))
        paired = b.pad(paired, [*[(0, 0)] * (x.rank - 2), (0, b.dim(u, -1) - b.dim(values, -1)), (0, 0)], 1)
        return values, u * b.swap_last_axes(paired), v * b.swap_last_axes(signs)

    def inner_products(rows: Array, half: Size) -> Blocks:
        top, bottom = b.narrow(rows, -2, 0, half), b.narrow(rows, -2, half, half)
        return b.sum(b.square(top), [-1], True), b.sum(b.square(bottom), [-1], True), b.sum(top * bottom, [-1], True)

    scale, count = _largest(b, x, [-2, -1]), smaller(b, height, width)
    rows, v = _jacobi(b, b.swap_last_axes(x / scale), inner_products, 1e-17, is_two_sided=False)
    squares, v, rows = _sorted_rows(b, b.sum(b.square(rows), [-1]), v, rows)
    rows = b.narrow(rows, -2, 0, count)
    q, r = b.apply(Qr(op.full), [b.swap_last_axes(rows)])
    is_opposite = b.sum(r * eye(b, b.dim(r, -2), count, x.dtype), [-1]) < 0
    values = b.sqrt(b.narrow(squares, -1, 0, count)) * b.squeeze(scale, [-1])
    v = b.swap_last_axes(v if op.full else b.narrow(v, -2, 0, count))
    return values, b.select(b.expand_dims(is_opposite, -2), -q, q), v


@decomposes(SymmetricEigen)
def eigenvalues(b: Builder, op: SymmetricEigen, x: Array) -> Sequence[Array]:
    def diagonal(y: Array, row: Size, column: Size, length: Size) -> Array:
        *batch, size, _ = b.dims(y)
        places = b.range(0, length) * (size + 1) + (row * size + column)
        return b.gather(b.reshape(y, [*batch, size * size, 1]), places, -2)

    def blocks(y: Array, half: Size) -> Blocks:
        mixed = (diagonal(y, 0, half, half) + diagonal(y, half, 0, half)) * 0.5  # rounding makes them differ
        return diagonal(y, 0, 0, half), diagonal(y, half, half, half), mixed

    x = b.select(diagonal_numbers(b, *b.dims(x)[-2:]) > 0, b.swap_last_axes(x), x)
    scale = _largest(b, x, [-2, -1])
    y, vectors = _jacobi(b, x / scale, blocks, 1e-12, is_two_sided=True)
    negated, vectors = _sorted_rows(b, -b.squeeze(diagonal(y, 0, 0, b.dim(y, -1)), [-1]), vectors)
    return negated * -b.squeeze(scale, [-1]), b.swap_last_axes(vectors)


def square_root(b: Builder, x: Array) -> Array:
    """The principal root, by Meini's cyclic reduction, which never inverts the matrix. NaN if there is none."""
    size, scale = b.dim(x, -1), _largest(b, x, [-2, -1])
    x /= b.cast(scale, x.dtype)
    identity = eye(b, size, size, x.dtype)

    def step(done: Array, change: Array, root: Array) -> list[Array]:
        following = -b.matmul(change, b.emit(Solve(), root, change))
        before, after = _largest(b, change, [-2, -1]), _largest(b, following, [-2, -1])
        # Rounding can make an eigenvalue of 0 negative. The changes then shrink to its root, and grow again.
        following = b.select((before < SETTLED_CHANGE) & (after > before * 0.75), 0, following)
        return [done + 1, following, root + following * 2]

    def goes_on(done: Array, change: Array, root: Array) -> Array:
        return (done < MAX_ROOT_STEPS) & b.any(magnitude(b, change) > ROUNDING)

    initial = [b.constant(0, int32), identity - x, (identity + x) * 2]
    root = while_loop(b, goes_on, step, initial, [y.shape for y in initial])[2] * 0.25
    is_root = b.all(magnitude(b, b.matmul(root, root) - x) < 1e-3, [-2, -1], True)
    return b.select(is_root, root * b.cast(b.sqrt(scale), x.dtype), math.nan)
