"""Discrete Fourier transforms of the last axis, of any length. Complex data is a real and an imaginary operand."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from toco_py.decompositions import decomposes
from toco_py.decompositions.complex_numbers import Pair
from toco_py.decompositions.scans import for_powers_of_two
from toco_py.ir import dims, dtypes
from toco_py.ir.model import Array, Size
from toco_py.ops.builder import Builder
from toco_py.ops.complex_numbers import MAX_MATRIX_FFT_LENGTH, Fft, RealFft
from toco_py.ops.control import while_loop


@decomposes(Fft)
def complex_fft(b: Builder, op: Fft, real: Array, imag: Array) -> list[Array]:
    spectrum = _transform(b, Pair(real, imag))
    return [spectrum.real, spectrum.imag]


@decomposes(RealFft)
def real_fft(b: Builder, op: RealFft, x: Array) -> list[Array]:
    length = b.dim(x, -1)
    if type(length) is int and length <= MAX_MATRIX_FFT_LENGTH:
        roots = _roots(b, length, length // 2 + 1, length, x.dtype)
        return [_times_matrix(b, x, roots.real), _times_matrix(b, x, roots.imag)]
    return [b.narrow(part, -1, 0, length // 2 + 1) for part in b.apply(Fft(), [x, b.full_like(x, 0)])]


def fft(b: Builder, z: Pair) -> Pair:
    return Pair(*b.apply(Fft(), [z.real, z.imag]))


def inverse_fft(b: Builder, z: Pair) -> Pair:
    """Swapping the parts before and after turns the transform around."""
    swapped = fft(b, Pair(z.imag, z.real))
    return Pair(swapped.imag, swapped.real).map(b.div, b.cast(b.dim(z.real, -1), z.real.dtype))


def inverse_real_fft(b: Builder, z: Pair, length: Size) -> Array:
    """The real signal whose first length // 2 + 1 frequencies are z.

    The Hartley transform, which is the real part of a spectrum less its imaginary part, is its own inverse.
    """
    steps = b.range(0, length)
    mirrored = b.minimum(steps, length - steps)
    signs = b.cast(b.sign(length - 2 * steps) * b.minimum(steps, 1), z.real.dtype)

    def hartley(half: Pair) -> Array:
        return b.gather(half.real, mirrored, -1) - b.gather(half.imag, mirrored, -1) * signs

    return hartley(Pair(*b.apply(RealFft(), [hartley(z)]))) / b.cast(length, z.real.dtype)


def _roots(b: Builder, rows: int, columns: int, order: int, dtype: dtypes.DType) -> Pair:
    """exp(-2 pi i row column / order), with exact zeros: the phase of a real frequency depends on them."""
    turns = np.outer(np.arange(rows), np.arange(columns)) % order / order
    roots = np.exp(-2j * math.pi * turns).round(15) + 0.0
    return Pair(b.constant(roots.real, dtype), b.constant(roots.imag, dtype))


def _times_matrix(b: Builder, x: Array, matrix: Array) -> Array:
    rows, columns = matrix.static_shape
    return b.reshape(b.matmul(b.reshape(x, [-1, rows]), matrix), [*b.dims(x)[:-1], columns])


def _transform(b: Builder, z: Pair) -> Pair:
    length = b.dim(z.real, -1)
    if type(length) is not int:
        return _bluestein(b, z)
    if length <= MAX_MATRIX_FFT_LENGTH:
        return z.product(_roots(b, length, length, length, z.real.dtype), lambda x, m: _times_matrix(b, x, m))
    rows = next((n for n in range(min(math.isqrt(length), MAX_MATRIX_FFT_LENGTH), 1, -1) if length % n == 0), None)
    if rows is None:
        return _bluestein(b, z)
    # Cooley and Tukey: transform the columns of the signal as a matrix, twiddle, and transform its rows.
    grid = z.map(b.reshape, [-1, rows, length // rows]).map(b.swap_last_axes)
    grid = _transform(b, grid) * _roots(b, length // rows, rows, length, z.real.dtype)
    return _transform(b, grid.map(b.swap_last_axes)).map(b.swap_last_axes).map(b.reshape, b.shape(z.real))


def _bluestein(b: Builder, z: Pair) -> Pair:
    """Bluestein's algorithm, for large primes and open lengths: a convolution whose length is a power of two."""
    *batch, length = b.dims(z.real)
    dtype, is_open = z.real.dtype, isinstance(length, Array)
    (size,) = for_powers_of_two(b, 2 * length - 1, lambda span, size: [size * 2], b.constant(1, dtypes.int32))
    transform = _radix2 if is_open else _transform
    places = b.range(0, size)
    distances = b.minimum(places, size - places)
    half_turns = b.cast(_square_modulo(b, b.minimum(distances, length), b.maximum(2 * length, 1)) - length, dtype)
    chirp = Pair.on_circle(b, half_turns * math.pi / b.cast(length, dtype)).map(b.neg)
    weights = chirp.map(b.narrow, 0, 0, length).conjugate()
    signal = (z.map(b.reshape, [math.prod(batch), length]) * weights).map(b.pad, [(0, 0), (0, size - length)])
    product = transform(b, signal) * transform(b, chirp.map(b.expand_dims, 0))
    convolved = transform(b, product.conjugate()).conjugate().map(b.narrow, 1, 0, length)
    return (convolved * weights.map(b.div, b.cast(size, dtype))).map(b.reshape, b.shape(z.real))


def _square_modulo(b: Builder, x: Array, modulus: Array) -> Array:
    """Six bits at a time, so that nothing overflows int32 for a modulus below 2 ** 24."""
    total = b.constant(0, dtypes.int32)
    for shift in (18, 12, 6, 0):
        total = total * 64 + x * (x // (1 << shift) % 64)
        total = total - total // modulus * modulus
    return total


def _radix2(b: Builder, z: Pair) -> Pair:
    """The radix-2 transform, as a loop, of rows whose open length is a power of two."""
    count, length = b.dims(z.real)

    def butterflies(*parts: Array) -> list[Array]:
        grid, (_, done, left) = Pair(*parts), b.dims(parts[0])
        angles = b.cast(b.expand_dims(b.range(0, done), 1), z.real.dtype) * -math.pi / b.cast(done, z.real.dtype)
        even = grid.map(b.narrow, 2, 0, left // 2)
        odd = grid.map(b.narrow, 2, left // 2, left // 2) * Pair.on_circle(b, angles)
        upper, lower = even + odd, even - odd
        return [b.concat([upper.real, lower.real], 1), b.concat([upper.imag, lower.imag], 1)]

    initial = [b.expand_dims(z.real, 1), b.expand_dims(z.imag, 1)]
    shapes = [(z.real.shape[0], dims.fresh(), dims.fresh())] * 2
    done = while_loop(b, lambda real, imag: b.less(1, b.dim(real, 2)), butterflies, initial, shapes)
    return Pair(*done).map(b.reshape, [count, length])


def along_axes(b: Builder, transform: Callable[[Builder, Pair], Pair], z: Pair, axes: Sequence[int]) -> Pair:
    for axis in axes:
        z = transform(b, z.map(b.move_axis, axis, -1)).map(b.move_axis, -1, axis)
    return z
