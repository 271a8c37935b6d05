"""The accelerator's padding of a transposed convolution."""

from __future__ import annotations

from toco_py.ir.model import Array
from toco_py.ops.linear import ConvTranspose


def is_same_padding_misplaced(op: ConvTranspose, x: Array, weights: Array, sizes: Array) -> bool:
    """The GPU works SAME out from the input's size instead of the result's. It takes no open sizes."""
    for size, window, stride, result in zip(x.shape[1:-1], weights.shape, op.strides, sizes.elements()):
        if type(size) is int and type(window) is int and type(result) is int:
            right, used = (max(window - 1 - (n - 1) % stride, 0) // 2 for n in (result, size))
            if right != used:
                return True
    return False
