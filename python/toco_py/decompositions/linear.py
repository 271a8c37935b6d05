"""Matrix products and convolutions in terms of simpler ones."""

from __future__ import annotations

import math

from toco_py.decompositions import decomposes
from toco_py.ir import dims
from toco_py.ir.model import Array
from toco_py.ops import windows
from toco_py.ops.builder import Builder
from toco_py.ops.linear import Conv, ConvTranspose, Dense, MatMul, equal_parts


@decomposes(MatMul)
def matmul(b: Builder, op: MatMul, x: Array, y: Array) -> Array:
    x, y = b.swap_last_axes(x) if op.transpose_x else x, b.swap_last_axes(y) if op.transpose_y else y
    return b.sum(b.expand_dims(x, -1) * b.expand_dims(y, -3), [-2])


@decomposes(Dense)
def dense(b: Builder, op: Dense, x: Array, weights: Array, bias: Array) -> Array:
    return b.squeeze(b.matmul(b.expand_dims(x, 0), weights), [0]) + bias


@decomposes(Conv)
def conv(b: Builder, op: Conv, x: Array, weights: Array, bias: Array) -> Array | None:
    if x.rank == 3:
        padding = op.padding if isinstance(op.padding, str) else ((0, 0), *op.padding)
        planar = Conv((1, *op.strides), (1, *op.dilations), padding, op.groups)
        return b.squeeze(b.emit(planar, b.expand_dims(x, 1), b.expand_dims(weights, 0), bias), [1])
    if op.groups > 1:
        groups = zip(*(equal_parts(b, operand, op.groups) for operand in (x, weights, bias)))
        return b.concat([b.emit(op.replace(groups=1), *group) for group in groups], -1)
    window = dims.static(weights.shape[:-2])
    if window is None:
        return None
    extents = windows.dilated(window, op.dilations)
    x = b.pad(x, [(0, 0), *op.amounts(b, b.dims(x)[1:-1], extents), (0, 0)])
    counts = [(size - extent) // stride + 1 for size, extent, stride in zip(b.dims(x)[1:], extents, op.strides)]
    for position, reads in windows.taps(window, counts, op.strides, op.dilations):
        bias = b.layer(Dense(), b.index(x, *reads), b.gather_nd(weights, b.vector(position))) + bias
    return bias


@decomposes(ConvTranspose)
def conv_transpose(b: Builder, op: ConvTranspose, x: Array, weights: Array, bias: Array, sizes: Array) -> Array:
    """Spread the data out with zeros, and convolve it with the mirrored filter."""
    for axis, stride in enumerate(op.strides, 1):
        shape, gaps = b.dims(x), [(0, 0), (0, stride - 1), (0, 0)]
        rows = b.reshape(x, [math.prod(shape[: axis + 1]), 1, math.prod(shape[axis + 1 :])])
        x = b.reshape(b.pad(rows, gaps), [*shape[:axis], shape[axis] * stride, *shape[axis + 1 :]])
        weights = b.reverse(weights, axis - 1)
    margins = [(extent - 1, extent - 1) for extent in windows.dilated(b.dims(weights)[:-2], op.dilations)]
    conv = Conv((1,) * len(margins), op.dilations, windows.no_padding(len(margins)))
    return op.cropped(b, b.emit(conv, b.pad(x, [(0, 0), *margins, (0, 0)]), weights, bias), weights, sizes)
