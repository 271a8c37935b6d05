"""Sampling images inside boxes."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from toco_py.ir import dims
from toco_py.ir.dtypes import float32, int32
from toco_py.ir.model import Array, Type
from toco_py.ir.op import Op
from toco_py.ops.elementwise import Binary
from toco_py.ops.operands import require
from toco_py.ops.shapes import sizes_from

if TYPE_CHECKING:
    from toco_py.ops.builder import Builder


class DivideByCount(Binary):
    """A division by a small whole number, whose last bit decides which pixel is read. No rewrite may change it."""

    evaluate = np.divide

    def expand(self, b: Builder, x: Array, count: Array) -> Array:
        return x / count


class CropAndResize(Op):
    """Operands: float32 images, boxes in [0, 1] units, each box's image, and the crops' [height, width].

    Positions are computed in TensorFlow's order: rounding decides whether a box that ends at 1 leaves the image.
    """

    nearest: bool
    outside: float

    def infer(self, images: Array, boxes: Array, owners: Array, size: Array) -> Type:
        require(images.rank == 4 and size.shape == (2,), "needs images of rank 4, and a height and width")
        require(owners.rank == 1 and dims.compatible(boxes.shape, (owners.shape[0], 4)), "needs an index for each box")
        sizes = sizes_from(size)
        require(0 not in sizes + images.shape[1:3], "the images and the crops must not be empty")
        return float32, (*dims.unify(boxes.shape[:1], owners.shape), *sizes, images.shape[3])

    def evaluate(self, images: np.ndarray, boxes: np.ndarray, owners: np.ndarray, size: np.ndarray) -> np.ndarray:
        require(((owners >= 0) & (owners < len(images))).all(), "a box's index is not that of an image")
        positions, inside = [], np.array(True)
        for axis, count in enumerate(size.tolist()):
            start, end, last = boxes[:, axis, None], boxes[:, axis + 2, None], images.shape[axis + 1] - 1
            steps = np.arange(count, dtype=np.float32) * ((end - start) * last / max(count - 1, 1))
            at = np.expand_dims(start * last + steps if count > 1 else 0.5 * (start + end) * last, 2 - axis)
            valid = (at >= 0) & (at <= last)
            positions.append(np.where(valid, at, 0))
            inside = inside & valid
        y, x = positions

        def read(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
            return images[owners[:, None, None], rows.astype(int), columns.astype(int)]

        def blend(low: np.ndarray, high: np.ndarray, at: np.ndarray) -> np.ndarray:
            return low + (high - low) * (at % 1)[..., None]

        if self.nearest:
            crops = read(y // 1 + (y % 1 >= 0.5), x // 1 + (x % 1 >= 0.5))
        else:
            top, bottom = (blend(read(row, np.floor(x)), read(row, np.ceil(x)), x) for row in (np.floor(y), np.ceil(y)))
            crops = blend(top, bottom, y)
        return np.where(inside[..., None], crops, np.float32(self.outside))

    def expand(self, b: Builder, images: Array, boxes: Array, owners: Array, size: Array) -> Array:
        (y, y_inside), (x, x_inside) = (self.positions(b, images, boxes, size, axis) for axis in (0, 1))
        inside, outside = y_inside & x_inside, self.outside if math.isfinite(self.outside) else 0
        read = functools.partial(read_pixels, b, images, outside, owners, inside)
        if self.nearest:
            crops = read(round_half_up(b, y), round_half_up(b, x))
        else:
            rows = [blend(b, read(row, b.floor(x)), read(row, b.ceil(x)), x) for row in (b.floor(y), b.ceil(y))]
            crops = blend(b, rows[0], rows[1], y)
        return crops if outside == self.outside else b.select(b.expand_dims(inside, -1), crops, self.outside)

    def positions(self, b: Builder, images: Array, boxes: Array, size: Array, axis: int) -> tuple[Array, Array]:
        """Where each box is sampled along an axis (0 outside the image), and whether that is inside."""
        start, end = (b.reshape(b.narrow(boxes, 1, column, 1), [-1, 1, 1]) for column in (axis, axis + 2))
        count, last = b.pick(size, axis), b.cast(b.dim(images, axis + 1) - 1, float32)
        shape: list[Any] = [1, 1]
        shape[axis] = count
        steps = b.reshape(b.cast(b.range(0, count), float32), shape)
        stride = b.emit(DivideByCount(), (end - start) * last, b.cast(b.maximum(count - 1, 1), float32))
        at = rounded(b, start * last) + rounded(b, steps * stride)
        at = b.select(count > 1, at, (start + end) * 0.5 * last)
        inside = (at >= 0) & (at <= last)
        return b.select(inside, at, 0), inside


def read_pixels(
    b: Builder, images: Array, outside: Any, owners: Array, inside: Array, rows: Array, columns: Array
) -> Array:
    """[samples, height, width, channels]: the pixels at whole positions in the image that owns each sample."""
    batch, height, width, channels = b.dims(images)
    # Positions outside read an extra pixel, which is cheaper than a Select over the result.
    pixels = b.reshape(images, [batch * height * width, channels])
    pixels = b.concat([pixels, b.full([1, channels], outside, images.dtype)], 0)
    places = (b.reshape(owners * height, [-1, 1, 1]) + b.cast(rows, int32)) * width + b.cast(columns, int32)
    return b.gather(pixels, b.select(inside, places, batch * height * width))


def blend(b: Builder, low: Array, high: Array, at: Array) -> Array:
    """Between the pixels on either side of a position."""
    return low + (high - low) * b.expand_dims(at - b.floor(at), -1)


def rounded(b: Builder, product: Array) -> Array:
    """Keeps a runtime from fusing the product with the sum that follows, which would skip one rounding."""
    return b.minimum(product, 2.0**100)


def round_half_up(b: Builder, x: Array) -> Array:
    """Adding 0.5 first would round the float just below a half up."""
    return b.floor(x) + b.cast(x - b.floor(x) >= 0.5, float32)
