"""Operands that name axes, which only the run may know.

Such an axis is not a choice among branches, because LiteRT also checks the shapes in a branch that is not taken. The
data is reshaped so that the axis has a fixed place.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NoReturn

from toco_py.errors import Unsupported
from toco_py.frontend.tensorflow.graph.node import constant_int
from toco_py.frontend.tensorflow.graph.values import Handle
from toco_py.ir import dims, dtypes
from toco_py.ir.dtypes import int32
from toco_py.ir.model import Array, Size
from toco_py.ops import reductions
from toco_py.ops.builder import Builder
from toco_py.ops.operands import normalize_axis, require


def known_axes(axes: Array) -> Sequence[int] | None:
    return dims.static(axes.elements()) if axes.is_static else None


def computed_axis(b: Builder, axis: Array, rank: int) -> Array:
    """A scalar that is not negative. Looking it up fails the run if it is out of range."""
    require(rank, "a scalar has no axis")
    return b.gather(b.vector([*range(rank)] * 2), b.reshape(b.vector(axis), []) + rank)


def spliced_shape(b: Builder, shape: Array, axis: Array, removed: int, inserted: Sequence[Size]) -> Array:
    """shape[:axis] + inserted + shape[axis + removed:]."""
    rank, count = shape.static_size(), len(inserted)
    places = b.range(0, rank - removed + count)
    later = b.select(places < axis + count, places - axis + rank, places + (removed - count))
    return b.gather(b.concat([shape, b.vector(inserted)], 0), b.select(places < axis, places, later))


class Axis:
    """An axis of x. An operator works along `index` of `folded` data, and `unfolded` gives its result the real shape.

    Both change nothing if the axis is a constant. The first `batch_dims` axes stay apart.
    """

    def __init__(self, b: Builder, axis: Array, x: Array, batch_dims: int = 0) -> None:
        self.b, self.x, self.batch_dims = b, x, batch_dims
        if known_axes(axis) is None:
            self.computed: Array | None = computed_axis(b, axis, x.rank)
            self.index = batch_dims + 1
        else:
            self.computed, self.index = None, normalize_axis(constant_int(axis, "the axis"), x.rank)

    def folded(self, x: Array) -> Array:
        """[batch..., the axes before, the axis, the axes after]."""
        if self.computed is None:
            return x
        b, shape, places = self.b, self.b.shape(x), self.b.range(0, self.x.rank)
        groups = [(places < self.computed) & (places >= self.batch_dims), b.equal(places, self.computed)]
        sizes = [math.prod(b.unstack(b.select(group, shape, 1))) for group in (*groups, places > self.computed)]
        return b.reshape(x, [*b.dims(x)[: self.batch_dims], *sizes])

    def unfolded(self, y: Array) -> Array:
        """Any number of axes may have taken the place of this one."""
        if self.computed is None:
            return y
        b, shape = self.b, self.b.shape(self.x)
        if y.shape == self.folded(self.x).shape:
            return b.reshape(y, shape)
        return b.reshape(y, spliced_shape(b, shape, self.computed, 1, b.dims(y)[self.index : -1]))


class Unranked(Handle):
    """A reduction over an unknown number of axes, which only Reshape can read. Gradients of broadcasts make these."""

    def __init__(self, with_all_axes: Array) -> None:
        self.with_all_axes = with_all_axes

    def __repr__(self) -> str:
        return "a reduction over an unknown number of axes"

    def __getattr__(self, name: str) -> NoReturn:
        raise Unsupported(f"it reads {self}; fix them with --freeze or --input_shapes")


def chosen_axes(b: Builder, axes: Array, rank: int) -> Array:
    """A bool for each axis."""
    axes = b.reshape(b.vector(axes), [-1])
    return b.any(b.equal(b.expand_dims(b.range(0, rank), 1), b.select(axes < 0, axes + rank, axes)), [1])


def without_axes(b: Builder, x: Array, axes: Array) -> Array | Unranked:
    """Without the given axes, which have size 1."""
    if (known := known_axes(axes)) is not None:
        return b.squeeze(x, known)
    if not axes.is_static:
        return Unranked(x)
    rank = x.rank - axes.static_size()
    require(rank >= 0, f"there are more axes than {x} has")
    kept_so_far = b.emit(reductions.Cumsum(0), b.cast(~chosen_axes(b, axes, x.rank), int32))
    kept = b.sum(b.cast(kept_so_far <= b.expand_dims(b.range(0, rank), 1), int32), [1])
    return b.reshape(x, b.gather(b.shape(x), kept))


def reduced(b: Builder, kind: type[reductions.Reduce], x: Array, axes: Array, keep_dims: bool) -> Array | Unranked:
    if (known := known_axes(axes)) is not None:
        return b.reduce(kind, x, known, keep_dims)
    chosen = chosen_axes(b, axes, x.rank)
    if kind is reductions.Mean and dtypes.is_integer(x.dtype):  # a mean of means would round more than once
        count = b.maximum(b.prod(b.select(chosen, b.shape(x), 1)), 1)
        total = _over_chosen_axes(b, reductions.Sum, b.cast(x, dtypes.int64), chosen)
        y = b.cast(total / b.cast(count, dtypes.int64), x.dtype)
    else:
        y = _over_chosen_axes(b, kind, x, chosen)
    return y if keep_dims else without_axes(b, y, axes)


def _over_chosen_axes(b: Builder, kind: type[reductions.Reduce], x: Array, chosen: Array) -> Array:
    """Each axis is split in two, one of them of size 1, and the second is reduced."""
    for axis, is_chosen in enumerate(b.unstack(chosen)):
        sizes = b.dims(x)
        if x.shape[axis] != 1:
            size = b.array(sizes[axis], int32)
            before, kept, after = sizes[:axis], b.select(is_chosen, 1, size), sizes[axis + 1 :]
            split = b.reshape(x, [math.prod(before) * kept, b.select(is_chosen, size, 1), math.prod(after)])
            x = b.reshape(b.reduce(kind, split, [1]), [*before, kept, *after])
    return x
