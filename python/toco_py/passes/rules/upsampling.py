"""Keras 3 enlarges an image by repeating its rows, then its columns."""

from __future__ import annotations

from toco_py.ir.dtypes import float32
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.image import ResizeNearest
from toco_py.ops.shapes import Reshape, Reshaping, Tile
from toco_py.passes.rewriter import Rules

rewrites = Rules()


def _before_reshaping(x: Array) -> Array:
    while reshaping := x.made_by(Reshaping):
        x = reshaping.inputs[0]
    return x


def _repeated(y: Array, axis: int) -> tuple[Array, int] | None:
    """The array of rank 5 whose `axis` of size 1 was repeated to make y's elements, and how often."""
    tile = _before_reshaping(y).made_by(Tile)
    if tile is None or tile.inputs[0].rank != 5 or tile.inputs[0].shape[axis] != 1 or not tile.inputs[1].constant:
        return None
    multiples: list[int] = tile.inputs[1].value.ravel().tolist()
    count = multiples.pop(axis)
    return (tile.inputs[0], count) if multiples == [1] * 4 and count > 0 else None


@rewrites(Reshape)
def repeat_as_resize(b: Builder, op: Reshape, y: Array, shape: Array) -> Array | None:
    if y.dtype != float32 or not (columns := _repeated(y, 3)) or not (rows := _repeated(columns[0], 2)):
        return None
    (tall, across), (spread, down) = columns, rows
    batch, height, _, width, channels = spread.shape
    wanted = (batch, height * down, width * across, channels)
    if tall.shape != (batch, height * down, width, 1, channels) or op.infer(y, shape)[1] != wanted or 0 in wanted:
        return None
    x = _before_reshaping(spread)
    x = x if x.shape == (batch, height, width, channels) else b.squeeze(spread, [2])
    size = b.vector([b.dim(x, 1) * down, b.dim(x, 2) * across])
    return b.emit(ResizeNearest(align_corners=False, half_pixel=True), x, size)  # centres are far from any rounding
