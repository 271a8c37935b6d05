"""Ragged tensors, which are flat values and the places where their rows split."""

from __future__ import annotations

import math
from collections.abc import Sequence

from toco_py.decompositions.ragged import row_lengths, row_splits, rows_and_columns
from toco_py.decompositions.segments import count_segments
from toco_py.errors import Unsupported
from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.converters.arrays.sparse import ConvertSparseFillEmptyRowsOperator
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder


@converts("RaggedRange")
def ConvertRaggedRangeOperator(b: Builder, node: Node, starts: Array, limits: Array, steps: Array) -> Sequence[Array]:
    spans = limits - starts
    counts = -(-spans // steps) if dtypes.is_integer(spans.dtype) else b.ceil(spans / steps)
    lengths = b.maximum(b.cast(b.with_rank(counts, 1), dtypes.int32), 0)
    splits = row_splits(b, lengths)
    rows, columns = rows_and_columns(b, splits)
    first, step = (b.gather(b.broadcast_to(x, b.shape(lengths)), rows) for x in (starts, steps))
    return b.cast(splits, node.dtype("Tsplits")), first + b.cast(columns, step.dtype) * step


@converts("RaggedGather")
def ConvertRaggedGatherOperator(b: Builder, node: Node, *inputs: Array) -> Sequence[Array]:
    *levels, values, indices = inputs
    count, results = b.dim(indices, 0) if indices.rank else 1, []
    for size in b.dims(indices)[1:]:
        results.append(b.range(0, count + 1) * size)
        count *= size
    taken = b.reshape(b.vector(indices), [-1])
    for splits in map(b.vector, levels):
        starts = b.gather(splits, taken)
        results.append(row_splits(b, b.gather(splits, taken + 1) - starts))
        rows, columns = rows_and_columns(b, results[-1])
        taken = b.gather(starts, rows) + columns
    return [*(b.cast(splits, node.dtype("Tsplits")) for splits in results), b.gather(values, taken)]


@converts("RaggedTensorToTensor")
def ConvertRaggedToDenseOperator(
    b: Builder, node: Node, shape: Array, values: Array, default: Array, *partitions: Array
) -> Array:
    kinds, levels = node.attr("row_partition_types"), [b.vector(x) for x in partitions]
    if kinds[0] == "FIRST_DIM_SIZE":
        count, kinds, levels = levels[0], kinds[1:], levels[1:]
    else:
        count = b.array(b.dim(levels[0], 0) - 1, dtypes.int32)
    stated = b.unstack(b.vector(shape)) if shape.rank else []  # a scalar is an unknown rank

    def size(axis: int, natural: Array) -> Array:
        given = b.array(stated[axis] if shape.rank else -1, dtypes.int32)
        return b.select(given < 0, natural, given)

    places = b.range(0, size(0, count))
    places = b.select(places < count, places, -1)  # of each dense element among the rows of a level; -1 is padding
    for axis, (kind, level) in enumerate(zip(kinds, levels), 1):
        if kind not in ("ROW_SPLITS", "VALUE_ROWIDS"):
            raise Unsupported(f"rows that are given as {kind} cannot be converted; use row splits")
        splits = level if kind == "ROW_SPLITS" else row_splits(b, count_segments(b, level, count))
        bounds, count = b.pad(splits, [(1, 0)]), b.max(splits)
        lengths = splits - b.narrow(bounds, 0, 0, b.dim(splits, 0))
        columns, rows = b.range(0, size(axis, b.max(lengths))), b.expand_dims(places + 1, -1)
        places = b.select(columns < b.gather(lengths, rows), b.gather(bounds, rows) + columns, -1)
    inner = b.dims(values)[1:]
    dense = b.gather(b.concat([b.broadcast_to(default, [1, *inner]), values], 0), places + 1)
    if any(x.splat not in (-1, n) for x, n in zip(stated[places.rank :], values.shape[1:])):
        raise Unsupported("the shape changes the size of the values' own axes; pad or slice those separately")
    return dense


@converts("RaggedTensorToSparse")
def ConvertRaggedToSparseOperator(b: Builder, node: Node, *inputs: Array) -> Sequence[Array]:
    levels, values = [b.vector(splits) for splits in inputs[:-1]], inputs[-1]
    count, *inner = b.dims(values)
    places, size = b.range(0, count * math.prod(inner)), b.maximum(math.prod(inner), 1)
    coordinates = [places // b.maximum(math.prod(inner[at + 1 :]), 1) % b.maximum(n, 1) for at, n in enumerate(inner)]
    places //= size
    for splits in reversed(levels):
        rows, columns = rows_and_columns(b, splits)
        coordinates.insert(0, b.gather(columns, places))
        places = b.gather(rows, places)
    longest = [b.max(b.pad(row_lengths(b, splits), [(1, 0)])) for splits in levels]
    indices, shape = b.stack([places, *coordinates], 1), b.vector([b.dim(levels[0], 0) - 1, *longest, *inner])
    return b.cast(indices, dtypes.int64), b.reshape(values, b.shape(places)), b.cast(shape, dtypes.int64)


@converts("RaggedFillEmptyRows")
def ConvertRaggedFillEmptyRowsOperator(
    b: Builder, node: Node, rows: Array, values: Array, count: Array, default: Array
) -> Sequence[Array]:
    indices, shape = b.expand_dims(rows, 1), b.reshape(count, [1])
    indices, *others = ConvertSparseFillEmptyRowsOperator(b, node, indices, values, shape, default)
    return [b.squeeze(indices, [1]), *others]
