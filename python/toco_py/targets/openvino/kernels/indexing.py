"""Kernels that read or write at computed positions."""

from __future__ import annotations

from toco_py.ir import dims, dtypes
from toco_py.ir.model import Array
from toco_py.ops import indexing
from toco_py.ops.base import Op
from toco_py.ops.builder import Builder
from toco_py.targets.openvino.network import Network
from toco_py.targets.openvino.table import MOVABLE, NUMBERS, Layer, emits, lowers, plain

plain(indexing.GatherNd, "GatherND", 8, MOVABLE, batch_dims=0)


@emits(indexing.Gather, dtypes=MOVABLE | {dtypes.string})
def gather(w: Network, op: indexing.Gather, x: Array, indices: Array) -> Layer:
    return Layer("Gather", 8, [x, indices, w.ints(op.axis)], batch_dims=op.batch_dims)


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


@emits(indexing.Unique, dtypes=NUMBERS)
def unique(w: Network, op: Op, x: Array) -> None:
    values, places = w.operator.outputs
    firsts, counts = (Array(dtypes.int32, (dims.fresh(),)) for _ in range(2))
    layer = Layer("Unique", 10, [x], sorted=False, index_element_type=dtypes.int32, count_element_type=dtypes.int32)
    w.add(layer, values, firsts, places, counts)
