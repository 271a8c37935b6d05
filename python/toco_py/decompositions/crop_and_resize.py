"""CropAndResize in terms of gathers, and the pixel sampling that it shares with image warps."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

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
    read = functools.partial(read_pixels, b, images, _finite_outside(op), owners)
    return _crop(b, op, read, boxes, size, b.dims(images)[1:3])


def crop_from_each(b: Builder, op: CropAndResize, sources: Sequence[Sequence[Array]], size: Array) -> Array:
    """The concatenated crops of several (static images, boxes, owners), read from one table of all the pixels."""
    tables, columns, start = [], [], 0
    for images, _, owners in sources:
        batch, height, width, channels = images.static_shape
        tables.append(b.reshape(images, [-1, channels]))
        # For each box: where its image starts in the table, and that image's height and width.
        columns.append(b.expand_dims(owners, 1) * [height * width, 0, 0] + [start, height, width])
        start += batch * height * width
    starts, heights, widths = (b.reshape(x, [-1, 1, 1]) for x in b.unstack(b.concat(columns, 0), 1))
    pixels = b.concat([*tables, b.full([1, channels], _finite_outside(op), float32)], 0)

    def read(inside: Array, rows: Array, columns: Array) -> Array:
        return b.gather(pixels, b.select(inside, starts + b.cast(rows, int32) * widths + b.cast(columns, int32), start))

    return _crop(b, op, read, b.concat([boxes for _, boxes, _ in sources], 0), size, [heights, widths])


def _finite_outside(op: CropAndResize) -> float:
    """An infinity would not survive blending."""
    return op.outside if math.isfinite(op.outside) else 0


def _crop(
    b: Builder, op: CropAndResize, pixels_at: Callable[..., Array], boxes: Array, size: Array, sides: Sequence[Size]
) -> Array:
    (y, y_inside), (x, x_inside) = (_positions(b, sides[axis], boxes, size, axis) for axis in (0, 1))
    inside = y_inside & x_inside
    read = functools.partial(pixels_at, inside)
    if op.nearest:
        crops = read(round_half_up(b, y), round_half_up(b, x))
    else:
        rows = [blend(b, read(row, b.floor(x)), read(row, b.ceil(x)), x) for row in (b.floor(y), b.ceil(y))]
        crops = blend(b, rows[0], rows[1], y)
    return crops if math.isfinite(op.outside) else b.select(b.expand_dims(inside, -1), crops, op.outside)


def _positions(b: Builder, side: Size, boxes: Array, size: Array, axis: int) -> tuple[Array, Array]:
    """Where each box is sampled along an axis (0 outside the image), and whether that is inside."""
    start, end = (b.reshape(b.narrow(boxes, 1, column, 1), [-1, 1, 1]) for column in (axis, axis + 2))
    count, last = b.pick(size, axis), b.cast(side - 1, float32)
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
