"""Ops that only move elements, in terms of Reshape, Transpose, Concat and Gather."""

from __future__ import annotations

from typing import cast

from toco_py.decompositions import decomposes
from toco_py.ir.model import Array
from toco_py.ops.blocks import BatchToSpace, DepthShuffle, Shuffle, SpaceToBatch
from toco_py.ops.builder import Builder
from toco_py.ops.shapes import Squeeze
from toco_py.ops.slicing import Pad, Reverse


def _shuffle(b: Builder, op: Shuffle, x: Array) -> Array:
    split, perm, result = op.plan(b.dims(x))
    return b.reshape(b.transpose(b.reshape(x, split), perm), result)


@decomposes(DepthShuffle)
def depth_shuffle(b: Builder, op: DepthShuffle, x: Array) -> Array:
    return _shuffle(b, op, x)


@decomposes(SpaceToBatch)
def space_to_batch(b: Builder, op: SpaceToBatch, x: Array, paddings: Array) -> Array:
    return _shuffle(b, op, b.pad(x, b.pad(paddings, op.other_axes(x.rank))))


@decomposes(BatchToSpace)
def batch_to_space(b: Builder, op: BatchToSpace, x: Array, crops: Array) -> Array:
    whole = _shuffle(b, op, x)
    before, after = b.unstack(b.pad(crops, op.other_axes(x.rank)), 1)
    return b.slice(whole, before, b.shape(whole) - before - after)


def with_computed_block(
    b: Builder, kind: type[SpaceToBatch | BatchToSpace], x: Array, block: list[Array], amounts: Array
) -> Array:
    """No runtime is given such an op. Its plan is plain arithmetic, which serves sizes as well as numbers."""
    op = kind(cast("tuple[int, ...]", tuple(block)))
    return space_to_batch(b, op, x, amounts) if isinstance(op, SpaceToBatch) else batch_to_space(b, op, x, amounts)


@decomposes(Squeeze)
def squeeze(b: Builder, op: Squeeze, x: Array) -> Array:
    return b.reshape(x, [size for axis, size in enumerate(b.dims(x)) if axis not in op.axes])


@decomposes(Pad)
def pad(b: Builder, op: Pad, x: Array, paddings: Array, value: Array) -> Array:
    for axis, sides in enumerate(b.unstack(paddings)):
        sizes = b.dims(x)
        before, after = (b.broadcast_to(value, [*sizes[:axis], n, *sizes[axis + 1 :]]) for n in b.unstack(sides))
        x = b.concat([before, x, after], axis)
    return x


@decomposes(Reverse)
def reverse(b: Builder, op: Reverse, x: Array) -> Array:
    return b.gather(x, b.range(b.dim(x, op.axis) - 1, -1, -1), op.axis)
