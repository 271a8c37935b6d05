"""CropAndResize in terms of gathers, and the pixel sampling that it shares with image warps."""

from __future__ import annotations

import functools
import math

from toco_py.decompositions import decomposes
from toco_py.ir.dtypes import float32, int32
from toco_py.ir.model import Array, Operand, Size
from toco_py.ops.builder import Builder
from toco_py.ops.image import CropAndResize, DivideByCount, prevent_fma


@decomposes(DivideByCount)
def divide_by_count(b: Builder, op: DivideByCount, x: Array, count: Array) -> Array:
    return x / count


@decomposes(CropAndResize)
def crop_and_resize(b: Builder, op: CropAndResize, images: Array, boxes: Array, owners: Array, size: Array) -> Array:
    (y, y_inside), (x, x_inside) = (_positions(b, op, images, boxes, size, axis) for axis in (0, 1))
    inside, outside = y_inside & x_inside, op.outside if math.isfinite(op.outside) else 0
    read = functools.partial(read_pixels, b, images, outside, owners, inside)
    if op.nearest:
        crops = read(round_half_up(b, y), round_half_up(b, x))
    else:
        rows = [blend(b, read(row, b.floor(x)), read(row, b.ceil(x)), x) for row in (b.floor(y), b.ceil(y))]
        crops = blend(b, rows[0], rows[1], y)
    return crops if outside == op.outside else b.select(b.expand_dims(inside, -1), crops, op.outside)


def _positions(
    b: Builder, op: CropAndResize, images: Array, boxes: Array, size: Array, axis: int
) -> tuple[Array, Array]:
    """Where each box is sampled along an axis (0 outside the image), and whether that is inside."""
    start, end = (b.reshape(b.narrow(boxes, 1, column, 1), [-1, 1, 1]) for column in (axis, axis + 2))
    count, last = b.pick(size, axis), b.cast(b.dim(images, axis + 1) - 1, float32)
    shape: list[Size] = [1, 1]
    shape[axis] = count
    steps = b.reshape(b.cast(b.range(0, count), float32), shape)
    stride = b.emit(DivideByCount(), (end - start) * last, b.cast(b.maximum(count - 1, 1), float32))
    at = prevent_fma(b, start * last) + prevent_fma(b, steps * stride)
    at = b.select(count > 1, at, (start + end) * 0.5 * last)
    inside = (at >= 0) & (at <= last)
    return b.select(inside, at, 0), inside


def read_pixels(
    b: Builder, images: Array, outside: Operand, owners: Array, inside: Array, rows: Array, columns: Array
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


def round_half_up(b: Builder, x: Array) -> Array:
    """Adding 0.5 first would round the float just below a half up."""
    return b.floor(x) + b.cast(x - b.floor(x) >= 0.5, float32)
