"""A convolution whose filter covers the image, as the heads of two-stage detectors have."""

from __future__ import annotations

from toco_py.ir.model import Array
from toco_py.ops import windows
from toco_py.ops.builder import Builder
from toco_py.ops.linear import Conv, Dense
from toco_py.passes.rewriter import Rules

lowerings = Rules()


@lowerings(Conv)
def as_dense(b: Builder, op: Conv, x: Array, weights: Array, bias: Array) -> Array | None:
    """XNNPACK would convolve one image at a time; a matrix product runs the whole batch at once."""
    window = weights.shape[:-2]
    if x.shape[0] == 1 or x.shape[1:] != weights.shape[:-1] or set(window) == {1} or not weights.constant:
        return None
    if set(op.dilations) != {1} or not windows.is_valid(op.padding):
        return None
    outputs = weights.static_shape[-1]
    y = b.emit(Dense(), b.reshape(x, [-1, weights.static_size() // outputs]), b.reshape(weights, [-1, outputs]), bias)
    return b.reshape(y, [-1, *[1] * len(window), outputs])
