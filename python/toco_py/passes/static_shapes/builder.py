"""Padded arrays, and the operations on them that the rules share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from toco_py.errors import Unsupported
from toco_py.ir.dtypes import DType, int32
from toco_py.ir.model import Array, Operand, Size
from toco_py.ops.builder import Builder
from toco_py.passes.static_shapes.algebra import Algebra
from toco_py.passes.static_shapes.extents import Extent
from toco_py.passes.static_shapes.selections import selection_by
from toco_py.passes.static_shapes.values import Values

MAX_BOUND = 1 << 24  # a larger one comes from the limits of a type, not from the graph


class NoBound(Unsupported):
    """A size that may be as large as the data asks."""

    def __init__(self, node: str) -> None:
        super().__init__("it makes a size that depends on the data and has no upper bound", [node])


class Padded(NamedTuple):
    """The valid elements are the first `sizes` along each axis of `array`, which is as long as a size's bound.

    The other elements may hold anything. Where it costs little they repeat valid ones, which keeps calibration true.
    """

    array: Array
    sizes: tuple[Extent, ...]

    @classmethod
    def whole(cls, array: Array) -> Padded:
        return cls(array, array.static_shape)

    @property
    def lengths(self) -> tuple[int, ...]:
        return self.array.static_shape

    @property
    def padded_axes(self) -> list[int]:
        return [axis for axis, size in enumerate(self.sizes) if not isinstance(size, int)]


def replaced(sizes: Sequence[Extent], axis: int, size: Extent) -> tuple[Extent, ...]:
    return (*sizes[:axis], size, *sizes[axis + 1 :])


class PaddingBuilder(Builder):
    def __init__(self) -> None:
        super().__init__()
        self.algebra = Algebra()
        self.values = Values(self, self.algebra)
        self._positions: dict[int, Array] = {}  # one array for each length, so that equal masks merge

    def size(self, x: Extent) -> Size:
        return self.values.size(x)

    def extents(self, x: Padded) -> list[Extent]:
        """The elements of an operand that holds sizes or positions."""
        if x.padded_axes:
            raise Unsupported("the length of a shape depends on the data, so a rank is unknown")
        return self.values.of(x.array)

    def bound(self, size: Extent) -> int:
        high = max(self.algebra.span(size).high, 0)
        if high > MAX_BOUND and not isinstance(size, int):
            raise NoBound(self.source)
        return high

    def bounds(self, sizes: Iterable[Extent]) -> list[int]:
        return list(map(self.bound, sizes))

    def padded(self, x: Array, sizes: Iterable[Extent]) -> Padded:
        """Cuts or lengthens x to the bounds of the sizes."""
        sizes = tuple(self.algebra.simplified(size) if self.bound(size) else 0 for size in sizes)
        return Padded(self.with_lengths(x, self.bounds(sizes)), sizes)

    def with_size(self, x: Padded, axis: int, size: Extent) -> Padded:
        return self.padded(x.array, replaced(x.sizes, axis, size))

    def zeros(self, sizes: Sequence[Extent], dtype: DType) -> Padded:
        return self.padded(self.constant(np.zeros([1] * len(sizes), dtype)), sizes)

    def with_lengths(self, x: Array, lengths: Sequence[int]) -> Array:
        if x.static_shape == tuple(lengths):
            return x
        if x.splat is not None or 0 in x.shape:
            return self.full(lengths, x.splat or 0, x.dtype)
        x = self.slice(x, [0] * x.rank, list(map(min, x.static_shape, lengths)))
        return self.pad(x, [(0, new - old) for old, new in zip(x.static_shape, lengths)])

    def with_length(self, x: Array, axis: int, length: int) -> Array:
        return self.with_lengths(x, [length if at == axis else old for at, old in enumerate(x.static_shape)])

    def positions(self, length: int) -> Array:
        if length not in self._positions:
            self._positions[length] = self.constant(np.arange(length, dtype=int32))
        return self._positions[length]

    def along(self, vector: Array, axis: int, rank: int) -> Array:
        """In a shape that broadcasts along one axis of an array of that rank."""
        return self.reshape(vector, [vector.static_size() if at == axis else 1 for at in range(rank)])

    def validity(self, x: Padded, axes: Iterable[int] | None = None) -> Array:
        """A mask that broadcasts to x, and is false in the padding of these axes."""
        mask = self.constant(True)
        for axis in x.padded_axes if axes is None else sorted(set(axes).intersection(x.padded_axes)):
            mask &= self.along(self.positions(x.lengths[axis]) < self.size(x.sizes[axis]), axis, x.array.rank)
        return mask

    def filled(self, x: Padded, value: Operand, axes: Iterable[int] | None = None) -> Array:
        """With `value` in the padding of these axes."""
        fill = self.array(value, x.array.dtype)
        if fill.splat is not None and fill.splat == x.array.splat:
            return x.array
        if fill.dtype == bool and fill.splat is False:
            return x.array & self.validity(x, axes)
        return self.select(self.validity(x, axes), x.array, fill)

    def take(self, x: Array, axis: int, positions: Array) -> Array:
        """A gather in which a position outside x reads the nearest one inside."""
        if x.splat is not None or 0 in x.shape:
            return self.with_length(x, axis, positions.static_size())
        return self.gather(x, self.minimum(self.maximum(positions, 0), x.static_shape[axis] - 1), axis)

    def shifted(self, x: Array, axis: int, start: Extent, length: int) -> Array:
        """`length` elements from `start`. Those that lie outside x may hold anything."""
        if isinstance(start, int) and 0 <= start <= x.static_shape[axis]:
            return self.with_length(
                self.narrow(x, axis, start, min(length, x.static_shape[axis] - start)), axis, length
            )
        return self.take(x, axis, self.positions(length) + self.size(start))

    def broadcast_sizes(self, *operands: Sequence[Extent]) -> list[Extent]:
        a, rank = self.algebra, max(map(len, operands))
        result: list[Extent] = [1] * rank
        for sizes in operands:
            for axis, size in enumerate(sizes, rank - len(sizes)):
                first, second = sorted([result[axis], size], key=lambda each: a.may_equal(each, 1))
                result[axis] = first if second in (1, first) else a.select(a.equal(first, 1), second, first)
        return result

    def stretched(self, x: Padded, sizes: Sequence[Extent]) -> Array:
        """An array that broadcasts to the bounds of the sizes. A size that turns out to be 1 broadcasts too."""
        array = x.array
        for axis, (own, size) in enumerate(zip(x.sizes, sizes[len(sizes) - array.rank :])):
            if own not in (1, size):
                step = 1 - self.algebra.equal(own, 1)
                length = self.bound(size)
                spread = None if step == 1 else self.take(array, axis, self.positions(length) * self.size(step))
                array = spread or self.with_length(array, axis, length)
        return array

    def count_true(self, mask: Padded) -> tuple[Array, Extent]:
        """The mask as a vector that is false in the padding, and the number of its true elements."""
        flags = self.reshape(self.filled(mask, False), [mask.array.static_size()])
        if flags.constant:
            return flags, int(flags.value.sum())
        size = self.algebra.product(mask.sizes)
        return flags, self.algebra.count(flags, selection_by(mask.array, mask.sizes, size))
