"""Complex arrays as pairs of real ones, which is how every target computes with them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from toco_py.ir import dims, dtypes
from toco_py.ir.model import Array, Type
from toco_py.ir.op import ALL, Op
from toco_py.ops.elementwise import Atan2
from toco_py.ops.operands import common_dtype, require
from toco_py.ops.shapes import Bitcast

if TYPE_CHECKING:
    from toco_py.ops.builder import Builder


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

    def expand(self, b: Builder, real: Array, imag: Array) -> Array:
        return b.emit(Bitcast(self.infer(real, imag)[0]), b.stack([real, imag], -1))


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


class Pair:
    """The parts of a complex array, with complex arithmetic."""

    __slots__ = ("real", "imag")

    def __init__(self, real: Array, imag: Array) -> None:
        self.real, self.imag = real, imag

    @classmethod
    def of(cls, b: Builder, z: Array) -> Pair:
        return cls(b.emit(Real(), z), b.emit(Imag(), z))

    @classmethod
    def on_circle(cls, b: Builder, angle: Array) -> Pair:
        return cls(b.cos(angle), b.sin(angle))

    def joined(self, b: Builder) -> Array:
        real, imag = self.real, self.imag
        if real.shape != imag.shape:
            shape = b.shape(real + imag)
            real, imag = b.broadcast_to(real, shape), b.broadcast_to(imag, shape)
        return b.emit(Complex(), real, imag)

    def map(self, function: Callable[..., Array], *arguments: Any) -> Pair:
        return Pair(function(self.real, *arguments), function(self.imag, *arguments))

    def conjugate(self) -> Pair:
        return Pair(self.real, -self.imag)

    def __add__(self, other: Pair) -> Pair:
        return Pair(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: Pair) -> Pair:
        return Pair(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: Pair) -> Pair:
        return self.product(other, Array.__mul__)

    def product(self, other: Pair, times: Callable[[Array, Array], Array]) -> Pair:
        """For any bilinear `times`. A factor that is known to be real takes half the work."""
        if other.imag.splat == 0:
            return Pair(times(self.real, other.real), times(self.imag, other.real))
        if self.imag.splat == 0:
            return Pair(times(self.real, other.real), times(self.real, other.imag))
        return Pair(
            times(self.real, other.real) - times(self.imag, other.imag),
            times(self.real, other.imag) + times(self.imag, other.real),
        )

    def scaled_down(self, b: Builder) -> tuple[Pair, Array]:
        """Parts whose squares neither overflow nor vanish, and what they were divided by."""
        scale = b.clamp(b.maximum(b.abs(self.real), b.abs(self.imag)), 1e-37, 1e37)
        return self.map(b.div, scale), scale

    def squared_magnitude(self) -> Array:
        return self.real * self.real + self.imag * self.imag

    def magnitude(self, b: Builder) -> Array:
        unit, scale = self.scaled_down(b)
        if scale.dtype == dtypes.float32:  # a comparison with infinity would get all before a spectrogram guarded
            is_infinite = (b.abs(self.real) > dtypes.FLOAT32_MAX) | (b.abs(self.imag) > dtypes.FLOAT32_MAX)
        else:
            is_infinite = b.equal(b.abs(self.real), math.inf) | b.equal(b.abs(self.imag), math.inf)
        return b.select(is_infinite, math.inf, b.sqrt(unit.squared_magnitude()) * scale)

    def angle(self, b: Builder) -> Array:
        return b.emit(Atan2(), self.imag, self.real)


def magnitude(b: Builder, x: Array) -> Array:
    """Of an array of any type."""
    return Pair.of(b, x).magnitude(b) if is_complex(x) else b.abs(x)


def conjugate(b: Builder, x: Array) -> Array:
    """Of an array of any type."""
    return Pair.of(b, x).conjugate().joined(b) if is_complex(x) else x
