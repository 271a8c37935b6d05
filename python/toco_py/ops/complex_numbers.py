"""Complex numbers, and Fourier transforms of the last axis. A transform takes a real and an imaginary operand."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

import numpy as np

from toco_py.errors import Unsupported
from toco_py.ir import dims, dtypes
from toco_py.ir.model import Array, Type
from toco_py.ir.op import ALL, Op
from toco_py.ops.operands import common_dtype, require

if TYPE_CHECKING:
    from toco_py.ops.builder import Builder

MAX_MATRIX_FFT_LENGTH = 128  # up to this length a transform is one product with a constant matrix
MAX_FFT_LENGTH = 1 << 22  # the tables of a transform grow with its length


def is_complex(x: Array) -> bool:
    return x.dtype.kind == "c"


def part_dtype(dtype: dtypes.DType) -> dtypes.DType:
    return dtypes.float32 if dtype == dtypes.complex64 else dtypes.float64


class Complex(Op):
    """From real and imaginary parts of one shape."""

    data = ALL

    def infer(self, real: Array, imag: Array) -> Type:
        dtype = dtypes.complex128 if common_dtype(real, imag) == dtypes.float64 else dtypes.complex64
        return dtype, dims.unify(real.shape, imag.shape)

    def evaluate(self, real: np.ndarray, imag: np.ndarray) -> np.ndarray:
        result = real.astype(np.result_type(real.dtype, np.complex64))
        result.imag = imag  # real + 1j * imag would turn an infinite part into NaN
        return result


class Part(Op):
    position: ClassVar[int]

    def infer(self, z: Array) -> Type:
        require(is_complex(z), f"the operand must be complex, not {z}")
        return part_dtype(z.dtype), z.shape

    def evaluate(self, z: np.ndarray) -> np.ndarray:
        return z.imag if self.position else z.real

    def simplify(self, b: Builder, z: Array) -> Array | None:
        whole = z.made_by(Complex)
        return whole.inputs[self.position] if whole else None


class Real(Part):
    position = 0


class Imag(Part):
    position = 1


def _check_length(x: Array) -> None:
    require(x.rank, "the signal must have rank 1 or more")
    length = x.shape[-1]
    if type(length) is int and length > MAX_FFT_LENGTH:
        raise Unsupported(f"a transform of {length} points is too long; the limit is {MAX_FFT_LENGTH}")


class Fft(Op):
    data = ALL

    def infer(self, real: Array, imag: Array) -> list[Type]:
        _check_length(real)
        return [(real.dtype, dims.unify(real.shape, imag.shape))] * 2

    def evaluate(self, real: np.ndarray, imag: np.ndarray) -> list[np.ndarray]:
        spectrum = np.fft.fft(real + 1j * imag.astype(np.float64)) if real.size else real
        return [spectrum.real, spectrum.imag]


class RealFft(Op):
    """Of a real signal: the first length // 2 + 1 frequencies."""

    def infer(self, x: Array) -> list[Type]:
        _check_length(x)
        require(x.shape[-1] != 0, "the signal must not be empty")
        return [(x.dtype, x.shape[:-1] + (x.shape[-1] // 2 + 1,))] * 2

    def evaluate(self, x: np.ndarray) -> list[np.ndarray]:
        spectrum = np.fft.rfft(x.astype(np.float64))
        return [spectrum.real, spectrum.imag]


def is_long_power_of_two(length: dims.Dim) -> bool:
    """Where the runtimes' own transforms are fast."""
    return type(length) is int and length > MAX_MATRIX_FFT_LENGTH and length.bit_count() == 1
