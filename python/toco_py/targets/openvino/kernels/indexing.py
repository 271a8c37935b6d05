"""Kernels that read or write at computed positions."""

from __future__ import annotations

import math

from toco_py.ir import dims, dtypes
from toco_py.ir.model import Array
from toco_py.ops import indexing
from toco_py.ops.base import Op
from toco_py.ops.builder import Builder
from toco_py.passes.legalize import once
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


@lowers(indexing.Unique)
@once
def unique_of_at_least_one(b: Builder, op: Op, x: Array) -> list[Array] | None:
    """The kernel fails on an empty vector."""
    if x.is_static and x.size:
        return None
    size = b.dim(x, 0)
    values, places = b.apply(op, [b.pad(x, [(0, b.maximum(1 - size, 0))])])
    return [b.narrow(values, 0, 0, b.minimum(b.dim(values, 0), size)), b.narrow(places, 0, 0, size)]


@emits(indexing.Unique, dtypes=NUMBERS)
def unique(w: Network, op: Op, x: Array) -> None:
    values, places = w.operator.outputs
    firsts, counts = (Array(dtypes.int32, (dims.fresh(),)) for _ in range(2))
    layer = Layer("Unique", 10, [x], sorted=False, index_element_type=dtypes.int32, count_element_type=dtypes.int32)
    w.add(layer, values, firsts, places, counts)
