"""Kernels that read or write at computed positions."""

from __future__ import annotations

import math

import numpy as np

from toco_py.ir import dims, dtypes
from toco_py.ir.model import Array, Type
from toco_py.ir.op import Op
from toco_py.ops import indexing
from toco_py.ops.builder import Builder
from toco_py.targets.openvino.kernels.slicing import UpdateRows
from toco_py.targets.openvino.network import Network
from toco_py.targets.openvino.table import MOVABLE, NUMBERS, Layer, emits, lowers, plain

plain(indexing.GatherNd, "GatherND", 8, MOVABLE, batch_dims=0)


@emits(indexing.Gather, dtypes=MOVABLE | {dtypes.string})
def gather(w: Network, op: indexing.Gather, x: Array, indices: Array) -> Layer:
    return Layer("Gather", 8, [x, indices, w.ints(op.axis)], batch_dims=op.batch_dims)


@lowers(indexing.Gather)
def gather_from_one_batch(b: Builder, op: indexing.Gather, x: Array, indices: Array) -> Array | None:
    """With a batch of one, the kernel for `batch_dims` reads outside its operands."""
    count = op.batch_dims
    if count == 0 or any(type(size) is int and size > 1 for size in x.shape[:count]):
        return None
    x = b.move_axis(x, op.axis, count)
    sizes = b.dims(x)
    batch, length = math.prod(sizes[:count]), sizes[count]
    starts = b.reshape(b.range(0, batch) * length, sizes[:count] + [1] * (indices.rank - count))
    rows = b.gather(b.reshape(x, [batch * length, *sizes[count + 1 :]]), b.cast(indices, dtypes.int32) + starts)
    passed = indices.rank + op.axis - count
    return b.transpose(
        rows, [*range(count), *range(indices.rank, passed), *range(count, indices.rank), *range(passed, rows.rank)]
    )


@lowers(indexing.Gather)
def repeat_the_only_row(b: Builder, op: indexing.Gather, x: Array, indices: Array) -> Array | None:
    """The runtime drops such a Gather even where the indices add axes."""
    if x.shape[op.axis] != 1 or op.batch_dims or x.dtype not in MOVABLE:
        return None
    sizes = b.dims(x)
    before, after = sizes[: op.axis], sizes[op.axis + 1 :]
    return b.broadcast_to(b.reshape(x, [*before, *[1] * indices.rank, *after]), [*before, *b.dims(indices), *after])


@lowers(indexing.Where)
def where_of_bools(b: Builder, op: Op, mask: Array) -> Array | None:
    return None if mask.dtype == dtypes.bool_ else b.where(b.cast(mask, dtypes.bool_))


@emits(indexing.Where)
def where(w: Network, op: Op, mask: Array) -> Layer:
    columns = Array(dtypes.int64, w.operator.outputs[0].shape[::-1])
    return Layer(
        "Transpose", 1, [w.add(Layer("NonZero", 3, [mask], output_type=dtypes.int64), columns), w.ints([1, 0])]
    )


@emits(indexing.ScatterNd, dtypes=NUMBERS)
def scatter_nd(w: Network, op: Op, indices: Array, updates: Array, shape: Array) -> Layer:
    zeros = w.like(w.operator.outputs[0], Layer("Broadcast", 3, [w.constant(0, updates.dtype), shape], mode="numpy"))
    return Layer("ScatterNDUpdate", 15, [zeros, indices, updates], reduction="sum")


class UniquePlaces(Op):
    """Each element's place among the distinct ones, in a vector that is not empty."""

    def infer(self, x: Array) -> Type:
        return dtypes.int32, x.shape

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return indexing.Unique().evaluate(x)[1]


@emits(UniquePlaces, dtypes=NUMBERS)
def unique_places(w: Network, op: Op, x: Array) -> None:
    values, firsts, counts = (Array(dtype, (dims.fresh(),)) for dtype in (x.dtype, dtypes.int32, dtypes.int32))
    layer = Layer("Unique", 10, [x], sorted=False, index_element_type=dtypes.int32, count_element_type=dtypes.int32)
    w.add(layer, values, firsts, w.operator.outputs[0], counts)


@lowers(indexing.Unique)
def unique_from_places(b: Builder, op: Op, x: Array) -> list[Array]:
    """The kernel fails on an empty vector, and its values are wrong unless all four of its outputs are read."""
    size = b.dim(x, 0)
    x = b.pad(x, [(0, b.maximum(1 - size, 0))])
    places = b.emit(UniquePlaces(), x)
    count = b.minimum(b.max(places) + 1, size)
    return [b.narrow(b.emit(UpdateRows(0), x, places, x), 0, 0, count), b.narrow(places, 0, 0, size)]
