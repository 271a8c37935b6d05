"""Fourier transforms over the last one, two or three axes."""

from __future__ import annotations

from toco_py.decompositions.complex_numbers import Pair
from toco_py.decompositions.fourier import along_axes, fft, inverse_fft, inverse_real_fft
from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.ir.model import Array, Size
from toco_py.ops import complex_numbers
from toco_py.ops.builder import Builder
from toco_py.ops.complex_numbers import part_dtype
from toco_py.ops.operands import require, vector_elements


def _axes(node: Node, x: Array) -> range:
    count = int(node.op[-2]) if node.op.endswith("D") else 1
    require(x.rank >= count, f"the signal must have rank {count} or more, not {x}")
    return range(x.rank - count, x.rank)


def _lengths(b: Builder, lengths: Array, axes: range) -> list[Size]:
    known = vector_elements(lengths, len(axes), "fft_length")
    return [size if type(size) is int else b.pick(lengths, at) for at, size in enumerate(known)]


def _cropped(b: Builder, x: Array, sizes: list[Size]) -> Array:
    kept = x.rank - len(sizes)
    for size, wanted in zip(x.shape[kept:], sizes):
        require(
            not (isinstance(size, int) and isinstance(wanted, int) and size < wanted),
            f"the signal {x} is shorter than fft_length",
        )
    return b.slice(x, [0] * x.rank, [-1] * kept + sizes)


@converts("FFT", "FFT2D", "FFT3D", "IFFT", "IFFT2D", "IFFT3D")
def ConvertFftOperator(b: Builder, node: Node, z: Array) -> Array:
    transform = inverse_fft if node.op.startswith("I") else fft
    return along_axes(b, transform, Pair.of(b, z), _axes(node, z)).joined(b)


@converts("RFFT", "RFFT2D", "RFFT3D")
def ConvertRealFftOperator(b: Builder, node: Node, x: Array, lengths: Array) -> Array:
    axes = _axes(node, x)
    signal = b.cast(_cropped(b, x, _lengths(b, lengths, axes)), part_dtype(node.dtype("Tcomplex")))
    return along_axes(b, fft, Pair(*b.apply(complex_numbers.RealFft(), [signal])), axes[:-1]).joined(b)


@converts("IRFFT", "IRFFT2D", "IRFFT3D")
def ConvertInverseRealFftOperator(b: Builder, node: Node, z: Array, lengths: Array) -> Array:
    axes = _axes(node, z)
    *outer, length = _lengths(b, lengths, axes)
    half = Pair.of(b, z).map(lambda part: _cropped(b, part, [*outer, length // 2 + 1]))
    signal = inverse_real_fft(b, along_axes(b, inverse_fft, half, axes[:-1]), length)
    return b.cast(signal, node.dtype("Treal"))
