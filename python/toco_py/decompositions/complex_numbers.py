"""Complex arrays as pairs of real ones, which is how every target computes with them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Concatenate, ParamSpec

from toco_py.decompositions import decomposes
from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.complex_numbers import Complex, Imag, Real, is_complex
from toco_py.ops.elementwise import Atan2
from toco_py.ops.shapes import Bitcast

P = ParamSpec("P")


@decomposes(Complex)
def join_parts(b: Builder, op: Complex, real: Array, imag: Array) -> Array:
    return b.emit(Bitcast(op.infer(real, imag)[0]), b.stack([real, imag], -1))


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

    def map(self, function: Callable[Concatenate[Array, P], Array], *arguments: P.args, **named: P.kwargs) -> Pair:
        return Pair(function(self.real, *arguments, **named), function(self.imag, *arguments, **named))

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
        if scale.dtype == dtypes.float32:  # a test for infinity would add NaN guards to all the ops before it
            is_infinite = (b.abs(self.real) > dtypes.FLOAT32_MAX) | (b.abs(self.imag) > dtypes.FLOAT32_MAX)
        else:
            is_infinite = b.equal(b.abs(self.real), math.inf) | b.equal(b.abs(self.imag), math.inf)
        return b.select(is_infinite, math.inf, b.sqrt(unit.squared_magnitude()) * scale)

    def angle(self, b: Builder) -> Array:
        return b.emit(Atan2(), self.imag, self.real)


def equal(b: Builder, x: Pair, y: Pair | int) -> Array:
    return b.equal(x.real, y.real) & b.equal(x.imag, y.imag)


def magnitude(b: Builder, x: Array) -> Array:
    """Of an array of any type."""
    return Pair.of(b, x).magnitude(b) if is_complex(x) else b.abs(x)


def conjugate(b: Builder, x: Array) -> Array:
    """Of an array of any type."""
    return Pair.of(b, x).conjugate().joined(b) if is_complex(x) else x
