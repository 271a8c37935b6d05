"""Ops that move blocks of space into the batch or the channels, and back. Channels come last."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from toco_py.ir import dims
from toco_py.ir.dims import Dim
from toco_py.ir.model import Array, Type
from toco_py.ir.op import FIRST, Bounds, BoundsOf, Op
from toco_py.ops.operands import SizeT, require, vector_elements
from toco_py.ops.shapes import Transpose

Plan = tuple[list[SizeT], tuple[int, ...], list[SizeT]]


class Shuffle(Op):
    """A reshape, a transpose and a reshape, which `plan` gives for the shape of the data."""

    moves = FIRST

    def plan(self, shape: list[SizeT]) -> Plan[SizeT]:
        raise NotImplementedError

    def shuffled_shape(self, shape: list[Dim]) -> list[Dim]:
        split, _, result = self.plan(shape)
        require(dims.may_equal(dims.product(split), dims.product(shape)), "the sizes do not divide into blocks")
        return result

    def shuffled_value(self, x: np.ndarray) -> np.ndarray:
        split, perm, result = self.plan(list(x.shape))
        return Transpose(perm).evaluate(x.reshape(split)).reshape(result)


class DepthShuffle(Shuffle):
    block: int

    evaluate = Shuffle.shuffled_value

    def infer(self, x: Array) -> Type:
        require(x.rank == 4 and self.block > 0, "needs data of rank 4 and a positive block size")
        return x.dtype, tuple(self.shuffled_shape(list(x.shape)))


class DepthToSpace(DepthShuffle):
    def plan(self, shape: list[SizeT]) -> Plan[SizeT]:
        (n, h, w, c), k = shape, self.block
        return [n, h, w, k, k, c // (k * k)], (0, 1, 3, 2, 4, 5), [n, h * k, w * k, c // (k * k)]


class SpaceToDepth(DepthShuffle):
    def plan(self, shape: list[SizeT]) -> Plan[SizeT]:
        (n, h, w, c), k = shape, self.block
        return [n, h // k, k, w // k, k, c], (0, 1, 3, 2, 4, 5), [n, h // k, w // k, c * k * k]


class _BatchShuffle(Shuffle):
    block: tuple[int, ...]

    def resized(self, shape: list[Dim], amounts: Array, sign: int) -> list[Dim]:
        require(len(shape) > len(self.block) and min(self.block) > 0, "the block shape does not fit the data")
        sides, shape = vector_elements(amounts, 2 * len(self.block), "paddings or crops"), list(shape)
        for axis, (before, after) in enumerate(zip(sides[::2], sides[1::2]), 1):
            shape[axis] = dims.fresh() if before is None or after is None else shape[axis] + sign * (before + after)
        return shape

    def other_axes(self, rank: int) -> list[list[int]]:
        """The padding that extends [len(block), 2] paddings or crops with zeros to every axis."""
        return [[1, rank - 1 - len(self.block)], [0, 0]]


class SpaceToBatch(_BatchShuffle):
    """Besides moving the data, it pads with zeros that are in no operand."""

    def plan(self, shape: list[SizeT]) -> Plan[SizeT]:
        m: int = len(self.block)
        outer: list[SizeT] = [size // k for size, k in zip(shape[1:], self.block)]
        rest: list[SizeT] = shape[m + 1 :]
        split: list[SizeT] = shape[:1] + [size for pair in zip(outer, self.block) for size in pair] + rest
        perm = (*range(2, 2 * m + 1, 2), 0, *range(1, 2 * m, 2), *range(2 * m + 1, len(split)))
        return split, perm, [shape[0] * math.prod(self.block)] + outer + rest

    def infer(self, x: Array, paddings: Array) -> Type:
        return x.dtype, tuple(self.shuffled_shape(self.resized(list(x.shape), paddings, 1)))

    def evaluate(self, x: np.ndarray, paddings: np.ndarray) -> np.ndarray:
        return self.shuffled_value(np.pad(x, np.pad(paddings, self.other_axes(x.ndim))))

    def output_bounds(self, inputs: Sequence[Array], bounds_of: BoundsOf) -> Sequence[Bounds]:
        low, high = bounds_of(inputs[0])
        return [(min(low, 0), max(high, 0))]


class BatchToSpace(_BatchShuffle):
    def plan(self, shape: list[SizeT]) -> Plan[SizeT]:
        m: int = len(self.block)
        batch: SizeT = shape[0] // math.prod(self.block)
        interleaved: list[int] = [axis for index in range(m) for axis in (m + 1 + index, index)]
        perm = (m, *interleaved, *range(2 * m + 1, len(shape) + m))
        grown: list[SizeT] = [size * k for size, k in zip(shape[1:], self.block)]
        split: list[SizeT] = [*self.block, batch]
        return split + shape[1:], perm, [batch] + grown + shape[m + 1 :]

    def infer(self, x: Array, crops: Array) -> Type:
        require(x.rank > len(self.block) and min(self.block) > 0, "the block shape does not fit the data")
        shape = self.resized(self.shuffled_shape(list(x.shape)), crops, -1)
        require(not any(type(size) is int and size < 0 for size in shape), "the crops are larger than the data")
        return x.dtype, tuple(shape)

    def evaluate(self, x: np.ndarray, crops: np.ndarray) -> np.ndarray:
        whole, sides = self.shuffled_value(x), np.pad(crops, self.other_axes(x.ndim))
        return whole[tuple(slice(before, size - after) for size, (before, after) in zip(whole.shape, sides))]
