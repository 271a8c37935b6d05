"""Sliding windows written as gathers, for any type and for open sizes. Data is [batch, spatial..., channels]."""

from __future__ import annotations

import math
from collections.abc import Sequence

from toco_py.ir.model import Array, Operand, Size
from toco_py.ops import windows
from toco_py.ops.builder import Builder
from toco_py.ops.windows import Padding


def window_indices(b: Builder, size: Size, window: int, stride: int, dilation: int = 1) -> Array:
    """[windows, window]: the indices that each window reads from an axis that needs no more padding."""
    count = b.maximum(size + (stride - (window - 1) * dilation - 1), 0) // stride
    return b.expand_dims(b.range(0, count) * stride, 1) + b.range(0, window) * dilation


def extract_patches(
    b: Builder,
    x: Array,
    window: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
    padding: Padding,
    fill: Operand,
) -> Array:
    """[batch, windows..., places in a window, channels]."""
    batch, *sizes, channels = b.dims(x)
    extents = windows.dilated(window, dilations)
    shape = windows.output_sizes(padding, x.shape[1:-1], extents, strides)
    x = b.pad(x, [(0, 0), *windows.amounts(b, padding, sizes, extents, strides), (0, 0)], fill)
    counts = []
    for axis, geometry in enumerate(zip(window, strides, dilations), 1):
        places = window_indices(b, b.dim(x, axis), *geometry)
        counts.append(b.dim(places, 0))
        x = b.gather(x, b.reshape(places, [-1]), axis)
    split = [size for pair in zip(counts, window) for size in pair]
    split[0], split[-1] = batch * split[0], split[-1] * channels  # the runtimes transpose at most six axes
    x = b.transpose(b.reshape(x, split), [*range(0, len(split), 2), *range(1, len(split), 2)])
    return b.refine(b.reshape(x, [batch, *counts, math.prod(window), channels]), [None, *shape, None, None])
