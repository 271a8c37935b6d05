"""Pools, resizing and local response normalisation. Data is [batch, spatial..., channels]."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from toco_py.ir.dtypes import float32, int32
from toco_py.ir.model import Array, Type
from toco_py.ir.op import Op
from toco_py.ops import patches, windows
from toco_py.ops.crops import DivideByCount, round_half_up
from toco_py.ops.operands import require
from toco_py.ops.reductions import lowest
from toco_py.ops.shapes import sizes_from
from toco_py.ops.windows import SAME, Padding

if TYPE_CHECKING:
    from toco_py.ops.builder import Builder

VALID_2D = windows.no_padding(2)


class Pool(Op):
    """The padding is SAME or none, and takes no part in the result."""

    window: tuple[int, ...]
    strides: tuple[int, ...]
    padding: Padding

    def infer(self, x: Array) -> Type:
        require(x.rank == len(self.window) + 2, f"the data must have rank {len(self.window) + 2}")
        sizes = windows.output_sizes(self.padding, x.shape[1:-1], self.window, self.strides)
        return x.dtype, (x.shape[0], *sizes, x.shape[-1])

    def simplify(self, b: Builder, x: Array) -> Array | None:
        return x if set(self.window + self.strides) == {1} else None

    def expand(self, b: Builder, x: Array) -> Array:
        """One axis after another. The mean of means is right because a window's unpadded part is a box."""
        if x.rank == 5:
            batch, depth, *sizes = b.dims(x)
            planes = b.emit(self.part(slice(1, 3)), b.reshape(x, [batch * depth, *sizes]))
            return self.part(slice(0, 1)).along(b, b.reshape(planes, [batch, depth, *b.dims(planes)[1:]]), 1)
        for axis, (window, stride) in enumerate(zip(self.window, self.strides), 1):
            if (window, stride) != (1, 1):
                size = b.dim(x, axis)
                ((before, after),) = windows.amounts(b, self.part(slice(1)).padding, [size], [window], [stride])
                places = patches.window_places(b, size + before + after, window, stride) - before
                nearest = b.minimum(b.maximum(places, 0), size - 1)
                x = self.reduced(b, b.gather(x, nearest, axis), b.equal(places, nearest), axis + 1)
        return x

    def part(self, axes: slice) -> Pool:
        padding = self.padding if isinstance(self.padding, str) else self.padding[axes]
        return type(self)(self.window[axes], self.strides[axes], padding)

    def along(self, b: Builder, x: Array, axis: int) -> Array:
        """A pool with one window size, over any axis of any data."""
        if self.window + self.strides == (1, 1):
            return x
        sizes = b.dims(x)
        before, after = sizes[:axis], sizes[axis + 1 :]
        op = type(self)(self.window + (1,), self.strides + (1,), self.padding if self.padding == SAME else VALID_2D)
        pooled = b.emit(op, b.reshape(x, [math.prod(before), sizes[axis], 1, math.prod(after)]))
        return b.reshape(pooled, [*before, b.dim(pooled, 1), *after])

    def reduced(self, b: Builder, taps: Array, inside: Array, axis: int) -> Array:
        """Each window's result, where padding repeats the edge and is not `inside`."""
        raise NotImplementedError

    def combined(self, x: np.ndarray, combine: np.ufunc, neutral: Any) -> np.ndarray:
        counts: Any = windows.output_sizes(self.padding, x.shape[1:-1], self.window, self.strides)
        x = windows.pad_spatial(x, windows.resolve(self.padding, x.shape[1:-1], self.window, self.strides), neutral)
        result = np.full((len(x), *counts, x.shape[-1]), neutral, x.dtype)
        for _, reads in windows.taps(self.window, counts, self.strides, [1] * len(counts)):
            combine(result, x[reads], out=result)
        return result


class MaxPool(Pool):
    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return self.combined(x, np.maximum, lowest(x.dtype))

    def reduced(self, b: Builder, taps: Array, inside: Array, axis: int) -> Array:
        return b.max(taps, [axis])


class AvgPool(Pool):
    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return self.combined(x, np.add, 0) / self.combined(np.ones((1, *x.shape[1:-1], 1), x.dtype), np.add, 0)

    def reduced(self, b: Builder, taps: Array, inside: Array, axis: int) -> Array:
        inside = b.reshape(inside, b.dims(inside) + [1] * (taps.rank - axis - 1))
        return b.sum(b.select(inside, taps, 0), [axis]) / b.sum(b.cast(inside, taps.dtype), [1])


class Resize(Op):
    """To the [height, width] in the second operand, keeping the type."""

    align_corners: bool = False
    half_pixel: bool = False

    def infer(self, x: Array, size: Array) -> Type:
        require(x.rank == 4 and size.shape == (2,), "needs images of rank 4, and a height and width")
        require(not (self.align_corners and self.half_pixel), "align_corners excludes half_pixel_centers")
        sizes = sizes_from(size)
        require(0 not in sizes + x.shape[1:3], "the old and the new sizes must be positive")
        return x.dtype, (x.shape[0], *sizes, x.shape[3])

    def simplify(self, b: Builder, x: Array, size: Array) -> Array | None:
        return x if tuple(size.elements()) == x.shape[1:3] else None

    def scaled(self, old: int, new: int) -> np.ndarray:
        """Each new index in the old image's units, in float32 as TensorFlow computes it."""
        corners = self.align_corners and new > 1
        scale = np.float32(old - corners) / np.float32(new - corners)
        return (np.arange(new, dtype=np.float32) + np.float32(0.5 * self.half_pixel)) * scale

    def scale(self, b: Builder, old: Any, new: Array) -> Array:
        corners = b.cast(new > 1, int32) if self.align_corners else 0
        return b.emit(DivideByCount(), b.cast(old - corners, float32), b.cast(new - corners, float32))

    def positions(self, b: Builder, old: Any, new: Array) -> Array:
        """`scaled`, for sizes that may be open."""
        return (b.cast(b.range(0, new), float32) + 0.5 * self.half_pixel) * self.scale(b, old, new)


class ResizeBilinear(Resize):
    def evaluate(self, x: np.ndarray, size: np.ndarray) -> np.ndarray:
        for axis in (2, 1):
            old = x.shape[axis]
            at = self.scaled(old, int(size[axis - 1])) - np.float32(0.5 * self.half_pixel)
            low, high = (x.take(edge(at).astype(int).clip(0, old - 1), axis) for edge in (np.floor, np.ceil))
            x = low + (high - low) * (at - np.floor(at)).reshape(-1, *[1] * (3 - axis))
        return x

    def expand(self, b: Builder, x: Array, size: Array) -> Array:
        for axis in (2, 1):
            old = b.dim(x, axis)
            at = self.positions(b, old, b.pick(size, axis - 1)) - 0.5 * self.half_pixel
            edges = (b.minimum(b.maximum(b.cast(edge, int32), 0), old - 1) for edge in (b.floor(at), b.ceil(at)))
            low, high = (b.gather(x, edge, axis) for edge in edges)
            x = low + (high - low) * b.cast(b.reshape(at - b.floor(at), [-1, *[1] * (3 - axis)]), x.dtype)
        return x


class ResizeNearest(Resize):
    moves = slice(0, 1)

    def evaluate(self, x: np.ndarray, size: np.ndarray) -> np.ndarray:
        for axis in (2, 1):
            at = self.scaled(x.shape[axis], int(size[axis - 1])).astype(np.float64) + 0.5 * self.align_corners
            x = x.take(np.floor(at).astype(int).clip(0, x.shape[axis] - 1), axis)
        return x

    def expand(self, b: Builder, x: Array, size: Array) -> Array:
        for axis in (2, 1):
            at = self.positions(b, b.dim(x, axis), b.pick(size, axis - 1))
            nearest = b.cast(round_half_up(b, at) if self.align_corners else b.floor(at), int32)
            x = b.gather(x, b.minimum(nearest, b.dim(x, axis) - 1), axis)
        return x


class LocalResponseNorm(Op):
    radius: int
    bias: float
    alpha: float
    beta: float

    def infer(self, x: Array) -> Type:
        require(x.rank == 4 and self.radius >= 0, "needs data of rank 4, and a radius that is not negative")
        return x.type

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        channels = np.arange(x.shape[-1])
        band = (np.abs(channels[:, None] - channels) <= self.radius).astype(x.dtype)
        return x * (self.bias + self.alpha * (np.square(x) @ band)) ** -self.beta
