"""Slices, updates of slices, and padding."""

from __future__ import annotations

import math
from collections.abc import Sequence

from toco_py.errors import Unsupported
from toco_py.frontend.stablehlo.converter_map import converts
from toco_py.frontend.stablehlo.importer import Node
from toco_py.frontend.stablehlo.unsigned import as_integers
from toco_py.frontend.stablehlo.values import as_size, as_sizes, compact, whole
from toco_py.ir import dims, dtypes
from toco_py.ir.dtypes import int32
from toco_py.ir.model import Array, Size
from toco_py.ops.builder import Builder
from toco_py.ops.operands import require
from toco_py.ops.slicing import UpdateSlice


def known(size: Size) -> dims.Dim | None:
    return size.elements()[0] if isinstance(size, Array) else size


def clamp_index(b: Builder, node: Node, index: Array, last: Size) -> Array:
    """The int32 index, moved into [0, last]."""
    limit = known(last)
    if limit == 0 and index.rank == 0:
        return b.constant(0, int32)
    if limit is not None and node.importer.counters.is_within(index, limit):
        return b.cast(index, int32)
    if index.dtype.itemsize < 4:
        index = b.cast(index, int32)
    elif index.dtype == dtypes.uint32:
        signed = as_integers(b, index, "i")
        index = b.select(signed < 0, dtypes.INT32_MAX, signed)
    return b.cast(
        b.minimum(index if index.dtype.kind == "u" else b.maximum(index, 0), b.cast(last, index.dtype)), int32
    )


def clamp_starts(b: Builder, node: Node, x: Array, starts: Sequence[Array], sizes: Sequence[Size]) -> list[Size]:
    """A block that would reach outside is moved back in."""
    limits = [whole_size - size for whole_size, size in zip(b.dims(x), sizes, strict=True)]
    return [as_size(b, clamp_index(b, node, start, last)) for start, last in zip(starts, limits, strict=True)]


def read_block(b: Builder, x: Array, starts: Sequence[Size], sizes: Sequence[Size]) -> Array:
    """One row at a computed place, as a loop reads, is a Gather: that needs no vector of starts."""
    computed = [(axis, start) for axis, start in enumerate(starts) if isinstance(start, Array)]
    if len(computed) != 1 or known(sizes[computed[0][0]]) != 1:
        return b.slice(x, starts, sizes)
    ((axis, index),) = computed
    row = b.expand_dims(b.gather(x, index, axis), axis)
    return b.slice(row, [0 if at == axis else start for at, start in enumerate(starts)], sizes)


def strided_slice(b: Builder, x: Array, starts: Sequence[Size], ends: Sequence[Size], strides: Sequence[int]) -> Array:
    if set(strides) <= {1}:
        return b.slice(x, starts, [end - start for start, end in zip(starts, ends, strict=True)])
    ends = [dtypes.INT32_MAX if known(end) == size else end for end, size in zip(ends, x.shape, strict=True)]
    return b.index(x, *map(slice, starts, ends, strides))


def static_ints(sizes: Sequence[Size], what: str) -> list[int]:
    numbers = [size for size in sizes if isinstance(size, int)]
    if len(numbers) != len(sizes):
        raise Unsupported(f"{what} depend on an open size; give --input_shapes")
    return numbers


@converts("slice")
def ConvertSliceOperator(b: Builder, node: Node, x: Array) -> Array:
    return strided_slice(b, x, *map(node.op.integers, ("start_indices", "limit_indices", "strides")))


@converts("real_dynamic_slice")
def ConvertRealDynamicSliceOperator(b: Builder, node: Node, x: Array, begin: Array, end: Array, step: Array) -> Array:
    starts, ends, strides = (as_sizes(b, vector) for vector in (begin, end, step))
    sizes = _slice_sizes(b, node)
    if sizes is not None:
        return b.slice(x, starts, sizes)
    return strided_slice(b, x, starts, ends, static_ints(strides, "the strides"))


def _slice_sizes(b: Builder, node: Node) -> list[Size] | None:
    """JAX writes a dynamic slice of open size as one that ends at `begin + sizes`."""
    _, begin, end, step = node.op.operands
    total = node.importer.module.producers.get(end)
    if total is None or total.name != "add" or total.operands[0] != begin or compact(node.values[step]).splat != 1:
        return None
    return as_sizes(b, whole(b, node.values[total.operands[1]]))


@converts("dynamic_slice")
def ConvertDynamicSliceOperator(b: Builder, node: Node, x: Array, *starts: Array) -> Array:
    sizes = node.op.integers("slice_sizes")
    return read_block(b, x, clamp_starts(b, node, x, starts, sizes), sizes)


@converts("dynamic_update_slice")
def ConvertDynamicUpdateSliceOperator(b: Builder, node: Node, x: Array, update: Array, *starts: Array) -> Array:
    return update_slice(b, x, update, clamp_starts(b, node, x, starts, b.dims(update)))


def update_slice(b: Builder, x: Array, update: Array, starts: Sequence[Size]) -> Array:
    if update.shape == x.shape or 0 in update.shape:
        return update if update.shape == x.shape else x
    return b.emit(UpdateSlice(), x, update, b.vector(starts))


@converts("pad")
def ConvertPadOperator(b: Builder, node: Node, x: Array, value: Array) -> Array:
    return pad(b, x, value, *map(node.op.integers, ("edge_padding_low", "edge_padding_high", "interior_padding")))


@converts("dynamic_pad")
def ConvertDynamicPadOperator(b: Builder, node: Node, x: Array, value: Array, *amounts: Array) -> Array:
    return pad(b, x, value, *(as_sizes(b, vector) for vector in amounts))


def pad(
    b: Builder, x: Array, value: Array, low: Sequence[Size], high: Sequence[Size], interior: Sequence[Size] = ()
) -> Array:
    """A negative amount crops. `interior` puts elements between the neighbours along each axis."""
    require(len(low) == len(high) == x.rank, f"the padding does not fit {x}")
    high = list(high)
    for axis, gap in enumerate(interior):
        if known(gap) != 0 and x.shape[axis] != 0:
            sizes = b.dims(x)
            rows = b.reshape(x, [math.prod(sizes[: axis + 1]), 1, math.prod(sizes[axis + 1 :])])
            sizes[axis] *= gap + 1
            x = b.reshape(b.pad(rows, [(0, 0), (0, gap), (0, 0)], value), sizes)
            high[axis] -= gap
    if x.rank == 0:
        return x
    added_low, added_high = ([as_size(b, b.maximum(amount, 0)) for amount in side] for side in (low, high))
    padded = b.pad(x, list(zip(added_low, added_high)), value)
    starts = [added - amount for added, amount in zip(added_low, low)]
    if all(known(added - amount) == 0 for added, amount in zip([*added_low, *added_high], [*low, *high])):
        return padded
    return b.slice(padded, starts, [size + before + after for size, before, after in zip(b.dims(x), low, high)])
