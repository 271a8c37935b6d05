"""Index checks and searches in terms of comparisons and gathers."""

from __future__ import annotations

from toco_py.decompositions import decomposes
from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.indexing import CheckIndex, Unique
from toco_py.ops.reductions import ArgMax, ArgReduce, Cumsum


def inside_shape(b: Builder, indices: Array, shape: Array) -> tuple[Array, Array]:
    """The indices, with zeros for those outside the shape; and which rows of them were inside."""
    limits = b.cast(b.narrow(shape, 0, 0, b.dim(indices, -1)), indices.dtype)
    fits = (indices >= 0) & (indices < limits)
    return b.select(fits, indices, 0), b.all(fits, [-1])


@decomposes(CheckIndex)
def check_index(b: Builder, op: CheckIndex, indices: Array, length: Array) -> Array:
    """The quotient is 0 only for an index in range, and a Gather checks it."""
    return indices + b.gather(b.constant([0], indices.dtype), indices // length)


@decomposes(Unique)
def unique(b: Builder, op: Unique, x: Array) -> list[Array]:
    """Compares every pair."""
    places = b.range(0, b.dim(x, 0))
    first = b.min(b.select(b.equal(b.expand_dims(x, 1), x), places, b.expand_dims(places, 1)), [1])
    is_first = b.equal(first, places)
    ranks = b.emit(Cumsum(0, exclusive=True), b.cast(is_first, dtypes.int32))
    return [b.gather(x, b.reshape(b.where(is_first), [-1])), b.gather(ranks, first)]


@decomposes(ArgReduce)
def arg_reduce(b: Builder, op: ArgReduce, x: Array) -> Array | None:
    if x.dtype == dtypes.int32:
        return None
    hits = b.equal(x, b.reduce(op.extreme, x, [op.axis], keep_dims=True))
    return b.emit(ArgMax(op.axis, op.dtype), b.cast(hits, dtypes.int32))
