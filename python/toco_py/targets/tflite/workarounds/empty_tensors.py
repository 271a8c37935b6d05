"""Kernels that fail when an axis is empty get one more element along it, which is cut from the result."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence

from toco_py.ir import dims, dtypes
from toco_py.ir.model import Array, Size
from toco_py.ir.op import Op
from toco_py.ops import activations, blocks, elementwise, image, linear, reductions, slicing, windows
from toco_py.ops.builder import Builder
from toco_py.passes.legalize import once
from toco_py.passes.rank_lowerings import broadcast_sizes
from toco_py.passes.rewriter import Rules

lowerings = Rules()


def axes_at_risk(x: Array, axes: Iterable[int]) -> list[int]:
    """The axes to extend. Attention over an open length is left alone: the copies would slow every run."""
    found = [axis for axis in axes if not dims.is_nonnegative(x.shape[axis] - 1)]
    return found if x.rank <= 2 or 0 in x.shape else [axis for axis in found if dims.depends_on_data(x.shape[axis])]


def extended(b: Builder, x: Array, axes: Collection[int], value: float = 0) -> Array:
    return b.pad(x, [(0, int(axis in axes)) for axis in range(-x.rank, 0)], value)


def trimmed(b: Builder, x: Array, axes: Collection[int]) -> Array:
    return b.index(x, *[slice(-1 if axis in axes else None) for axis in range(-x.rank, 0)])


@lowerings(linear.MatMul)
@once
def multiply_empty(b: Builder, op: linear.MatMul, x: Array, y: Array) -> Array | None:
    return padded_product(b, op, x, y, [])


def _broadcast_batch_axes(x: Array, other: Array) -> list[int]:
    """XNNPACK fails where an empty batch broadcasts."""
    sizes = (1,) * x.rank + other.shape
    return axes_at_risk(x, [axis for axis in range(-x.rank, -2) if sizes[axis] == 1])


def padded_product(b: Builder, op: linear.MatMul, x: Array, y: Array, shared_axes: list[int]) -> Array | None:
    """`shared_axes` are batch axes to extend in both operands."""
    rows, x_inner = (-1, -2) if op.transpose_x else (-2, -1)
    y_inner, columns = (-1, -2) if op.transpose_y else (-2, -1)
    x_axes, y_axes = axes_at_risk(x, [rows]), axes_at_risk(y, [columns])
    inner = bool(axes_at_risk(x, [x_inner]) and axes_at_risk(y, [y_inner]))
    x_batch, y_batch = _broadcast_batch_axes(x, y) + shared_axes, _broadcast_batch_axes(y, x) + shared_axes
    cut = [-2] * len(x_axes) + [-1] * len(y_axes) + x_batch + y_batch
    if not (cut or inner) or not dtypes.is_float(x.dtype):
        return None
    x, y = extended(b, x, x_axes + x_batch + [x_inner] * inner), extended(b, y, y_axes + y_batch + [y_inner] * inner)
    return trimmed(b, b.emit(op, x, y), cut)


@lowerings(activations.Softmax, activations.LogSoftmax)
@once
def softmax_of_nothing(b: Builder, op: activations.Softmax, x: Array) -> Array | None:
    axes = axes_at_risk(x, [-1]) if op.axis == x.rank - 1 else []
    return trimmed(b, b.emit(op, extended(b, x, axes, -math.inf)), axes) if axes else None


def _with_padding_image(b: Builder, x: Array) -> Array:
    """Reuses the previous layer's padding image if there is one: its values are never read."""
    activation = x.made_by(elementwise.Unary)
    cut = (activation.inputs[0] if activation else x).made_by(slicing.StridedSlice)
    if cut and dims.is_nonnegative(cut.inputs[0].shape[0] - 1) and trimmed(b, cut.inputs[0], [-x.rank]) in cut.outputs:
        return b.emit(activation.op, cut.inputs[0]) if activation else cut.inputs[0]
    return extended(b, x, [-x.rank])


@lowerings(linear.Convolution, image.Pool, image.ResizeBilinear, blocks.DepthToSpace, blocks.SpaceToDepth)
@once
def process_no_images(b: Builder, op: Op, x: Array, *others: Array) -> Array | None:
    """For an empty batch, XNNPACK leaves the other sizes of the result unset."""
    return trimmed(b, b.emit(op, _with_padding_image(b, x), *others), [-x.rank]) if axes_at_risk(x, [0]) else None


@lowerings(linear.Conv, image.Pool)
@once
def slide_over_too_few(b: Builder, op: linear.Conv | image.Pool, x: Array, *others: Array) -> Array | None:
    """A selection along a spatial axis may leave less than one window. XNNPACK then fails, or makes up a row."""
    if all(dims.origin(size) != dims.FROM_SELECTION for size in x.shape[1:-1]):
        return None
    extents = op.window if isinstance(op, image.Pool) else windows.dilated(b.dims(others[0])[:-2], op.dilations)
    needed: list[Size] = [1] * len(extents)
    if not isinstance(op.padding, str):
        needed = [extent - sum(sides) for extent, sides in zip(extents, op.padding)]
    sizes = b.dims(x)[1:-1]
    padding = [(0, b.maximum(b.maximum(least, 1) - size, 0)) for size, least in zip(sizes, needed)]
    counts = [b.maximum(size - least + stride, 0) // stride for size, least, stride in zip(sizes, needed, op.strides)]
    return b.slice(b.emit(op, b.pad(x, [(0, 0), *padding, (0, 0)]), *others), [0] * x.rank, [-1, *counts, -1])


@lowerings(elementwise.Binary)
def combine_nothing(b: Builder, op: elementwise.Binary, x: Array, y: Array) -> Array | None:
    """XNNPACK crashes on an empty constant."""
    if 0 not in x.shape and 0 not in y.shape:
        return None
    dtype, shape = op.infer(x, y)
    return b.full(broadcast_sizes(b, [x, y], len(shape)), 0, dtype)


@lowerings(slicing.Reverse)
def reverse_empty_rows(b: Builder, op: slicing.Reverse, x: Array) -> Array | None:
    if all(dims.is_nonnegative(size - 1) for size in x.shape[op.axis + 1 :]):
        return None
    return b.index(x, *[slice(None)] * op.axis, slice(None, None, -1))


@lowerings(reductions.TopK)
@once
def top_none(b: Builder, op: Op, x: Array, k: Array) -> Sequence[Array] | None:
    """TFLite 2.14 aborts for k = 0. The extra element loses every tie."""
    if k.constant:
        return None
    results = b.top_k(extended(b, x, [-1], reductions.lowest(x.dtype)), k + 1)
    return [trimmed(b, result, [-1]) for result in results]
