"""Rearrangements that are known in advance, as slices and concatenations or as a product with a matrix."""

from __future__ import annotations

import math

import numpy as np

from toco_py.decompositions import decompose
from toco_py.ir.dtypes import float32
from toco_py.ir.model import Array
from toco_py.ir.op import Op, Replacement
from toco_py.ops import blocks, image, indexing, reductions, shapes, slicing
from toco_py.ops.builder import Builder
from toco_py.ops.linear import Dense
from toco_py.passes.rewriter import Rules
from toco_py.targets.tflite import vela_limits

MAX_MATRIX_SIZE = 1 << 16  # with a larger one, the CPU is the better place
MAX_RUNS, MAX_RUNS_OF_CHANNELS = 64, 2  # each is a pass of the NPU, which is slow on few channels

lowerings = Rules()


def is_static_real(x: Array) -> bool:
    return x.dtype == float32 and x.is_static and not x.constant


def along_axis(b: Builder, x: Array, axis: int, matrix: np.ndarray) -> Array:
    """Each line of x along an axis, times the matrix."""
    before, after = x.static_shape[:axis], x.static_shape[axis + 1 :]
    lines = b.swap_last_axes(b.reshape(x, [math.prod(before), -1, math.prod(after)]))
    product = b.layer(Dense(), lines, b.constant(matrix, float32))
    return b.reshape(b.swap_last_axes(product), [*before, -1, *after])


@lowerings(indexing.Gather)
def gather_known_places(b: Builder, op: indexing.Gather, x: Array, indices: Array) -> Array | None:
    if not is_static_real(x) or not indices.constant or op.batch_dims:
        return None
    places, axis, shape = indices.value.ravel(), op.axis, Array(*op.infer(x, indices)).static_shape
    size, inner = x.static_shape[axis], math.prod(x.static_shape[axis + 1 :])
    if places.min() < 0 or places.max() >= size:
        return None
    if np.array_equal(places, np.arange(size).repeat(count := len(places) // size)):
        return b.reshape(b.concat([b.reshape(x, [-1, inner])] * count, 1), shape)
    runs = np.split(places, np.flatnonzero(np.diff(places) != 1) + 1)
    has_matrix = size * len(places) <= MAX_MATRIX_SIZE
    if len(runs) <= (MAX_RUNS_OF_CHANNELS if inner == 1 and has_matrix else MAX_RUNS):
        return b.reshape(b.concat([b.narrow(x, axis, int(run[0]), len(run)) for run in runs], axis), shape)
    return b.reshape(along_axis(b, x, axis, np.arange(size)[:, None] == places), shape) if has_matrix else None


@lowerings(slicing.Reverse)
def reverse_by_gathering(b: Builder, op: Op, x: Array) -> Replacement | None:
    return decompose(b, op, x) if is_static_real(x) else None


@lowerings(slicing.StridedSlice)
def stride_by_gathering(b: Builder, op: slicing.StridedSlice, x: Array, begin: Array, end: Array) -> Array | None:
    if not (is_static_real(x) and begin.constant and end.constant) or vela_limits.takes_strided_slice(op.strides):
        return None
    spans = list(map(slice, begin.value.tolist(), end.value.tolist(), op.strides))
    for axis, span in enumerate(spans):
        if not vela_limits.takes_strided_slice([span.step if at == axis else 1 for at in range(x.rank)]):
            x, spans[axis] = b.gather(x, np.arange(x.static_shape[axis])[span], axis), slice(None)
    return b.index(x, *spans)


@lowerings(blocks.DepthShuffle, blocks.BatchToSpace)
def shuffle_by_transposing(b: Builder, op: Op, x: Array, *others: Array) -> Replacement | None:
    return decompose(b, op, x, *others) if is_static_real(x) else None


@lowerings(shapes.BroadcastTo)
def broadcast_by_tiling(b: Builder, op: Op, x: Array, shape: Array) -> Array | None:
    if not is_static_real(x) or not shape.constant:
        return None
    x = b.with_rank(x, shape.static_size())
    return b.tile(x, shape.value // x.static_shape)


@lowerings(image.Resize)
def resize_each_axis(b: Builder, op: image.Resize, x: Array, size: Array) -> Replacement | None:
    if not is_static_real(x) or not size.constant:
        return None
    old, new, is_bilinear = x.static_shape[1:3], size.value.tolist(), isinstance(op, image.ResizeBilinear)
    if vela_limits.takes_resize(old, new, op.align_corners, is_bilinear and op.half_pixel):
        return None
    if not is_bilinear:
        return decompose(b, op, x, size)
    if max(map(math.prod, zip(old, new))) > MAX_MATRIX_SIZE:
        return None
    for axis, before, after in zip((1, 2), old, new):
        if before != after:
            weights = op.evaluate(np.eye(before, dtype=float32)[:, None, :, None], np.array([1, after]))
            x = along_axis(b, x, axis, np.reshape(weights, (before, after)))
    return x


@lowerings(reductions.Cumsum)
def sum_by_triangle(b: Builder, op: reductions.Cumsum, x: Array) -> Array | None:
    if not is_static_real(x) or (size := x.static_shape[op.axis]) ** 2 > MAX_MATRIX_SIZE:
        return None
    return along_axis(b, x, op.axis, op.replace(axis=1).evaluate(np.eye(size)))
