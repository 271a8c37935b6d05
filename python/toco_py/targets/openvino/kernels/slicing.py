"""Kernels that cut and pad."""

from __future__ import annotations

from typing import Any

import numpy as np

from toco_py.ir import dims
from toco_py.ir.dtypes import INT32_MAX
from toco_py.ir.model import Array, Type
from toco_py.ir.op import Op
from toco_py.ops import elementwise, indexing, slicing
from toco_py.ops.builder import Builder
from toco_py.targets.openvino.network import Network
from toco_py.targets.openvino.table import MOVABLE, Layer, emits, lowers, native


def _cut(w: Network, x: Array, begin: Array, end: Array, strides: tuple[int, ...]) -> Layer:
    """Axes that are kept whole go unnamed, so that the runtime still knows their sizes."""
    result = w.operator.outputs[0]
    axes = [axis for axis in range(x.rank) if strides[axis] != 1 or x.shape[axis] != result.shape[axis]] or [0]
    if len(axes) < x.rank:
        begin, end = (w.apply(indexing.Gather(), edge, w.ints(axes)) for edge in (begin, end))
    return Layer("Slice", 8, [x, begin, end, w.ints([strides[axis] for axis in axes]), w.ints(axes)])


@emits(slicing.Slice, dtypes=MOVABLE)
def slice_(w: Network, op: Op, x: Array, begin: Array, size: Array) -> Layer:
    end = w.apply(elementwise.Add(), begin, size)
    if not all(length is not None and dims.is_nonnegative(length) for length in size.elements()):
        end = w.apply(elementwise.Select(), w.apply(elementwise.Less(), size, w.ints(0)), w.ints(INT32_MAX), end)
    return _cut(w, x, begin, end, (1,) * x.rank)


@lowers(slicing.StridedSlice)
def start_before_the_data(b: Builder, op: slicing.StridedSlice, x: Array, begin: Array, end: Array) -> Array | None:
    """Going backwards from there gives nothing, but the kernel takes the first element."""
    is_at_risk = [
        stride < 0 and (start is None or not (dims.is_nonnegative(start) or dims.is_nonnegative(start + size)))
        for stride, start, size in zip(op.strides, begin.elements(), x.shape)
    ]
    if not any(is_at_risk):
        return None
    return native(b, op, x, begin, b.select(b.constant(is_at_risk) & (begin < -b.shape(x)), INT32_MAX, end))


@emits(slicing.StridedSlice, dtypes=MOVABLE)
def strided_slice(w: Network, op: slicing.StridedSlice, x: Array, begin: Array, end: Array) -> Layer:
    return _cut(w, x, begin, end, op.strides)


@emits(slicing.Reverse, dtypes=MOVABLE)
def reverse(w: Network, op: slicing.Reverse, x: Array) -> Layer:
    return Layer("Slice", 8, [x, w.ints([-1]), w.ints([-INT32_MAX]), w.ints([-1]), w.ints([op.axis])])


class UpdateRows(Op):
    """The data, with the rows at these indices of an axis replaced."""

    axis: int

    def infer(self, x: Array, indices: Array, update: Array) -> Type:
        return x.type

    def evaluate(self, x: np.ndarray, indices: np.ndarray, update: np.ndarray) -> np.ndarray:
        result = x.copy()
        result[(slice(None),) * self.axis + (indices,)] = update
        return result


@emits(UpdateRows, dtypes=MOVABLE)
def update_rows(w: Network, op: UpdateRows, *inputs: Array) -> Layer:
    return Layer("ScatterUpdate", 3, [*inputs, w.ints([op.axis])])


@lowers(slicing.UpdateSlice)
def update_axis_by_axis(b: Builder, op: Op, x: Array, update: Array, begin: Array) -> Array:
    """The runtime's own SliceScatter crashes in loops."""
    axes = [axis for axis in range(x.rank) if x.shape[axis] != update.shape[axis]]
    rows = [b.pick(begin, axis) + b.range(0, b.dim(update, axis)) for axis in axes]
    blocks = [x]
    for axis, indices in zip(axes[:-1], rows):
        blocks.append(b.gather(blocks[-1], indices, axis))
    for axis, indices, block in reversed(list(zip(axes, rows, blocks))):
        update = b.emit(UpdateRows(axis), block, indices, update)
    return update


def _has_plain_value(op: Op, x: Array, paddings: Array, value: Array) -> bool:
    """The kernel reads the value once, when the model is compiled, and as a float."""
    if not value.is_constant or x.dtype.hasobject:
        return False
    return x.dtype.kind == "f" or float(np.float32(value.splat)) == value.splat


@emits(slicing.Pad, dtypes=MOVABLE, accepts=_has_plain_value)
@emits(slicing.MirrorPad, dtypes=MOVABLE)
def pad(w: Network, op: Any, x: Array, paddings: Array, *value: Array) -> Layer:
    before, after = (w.apply(indexing.Gather(1), paddings, w.ints(side)) for side in (0, 1))
    return Layer("Pad", 1, [x, before, after, *value], pad_mode="constant" if value else op.mode)
