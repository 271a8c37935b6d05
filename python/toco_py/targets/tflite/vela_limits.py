"""The strides, windows and shapes that Vela takes for an Ethos-U55 or U65."""

from __future__ import annotations

import math
from collections.abc import Sequence

MAX_STRIDE = 3
MAX_WINDOW_HEIGHT, MAX_PADDED_AVERAGE = 256, 8
MAX_AXIS = 1 << 16
MAX_MEAN_AXIS = 4096
MAX_CLASSES = 127  # of ARG_MAX


def takes_strides(strides: Sequence[int], counts: Sequence[int], has_gaps: bool, is_depthwise: bool) -> bool:
    """`has_gaps` says that it pads or dilates."""
    if is_depthwise:
        return max(strides) <= MAX_STRIDE
    return not has_gaps or all(stride <= MAX_STRIDE or count == 1 for stride, count in zip(strides, counts))


def takes_transposed(
    sizes: Sequence[int], window: Sequence[int], strides: Sequence[int], counts: Sequence[int], is_same: bool
) -> bool:
    axes = list(zip(sizes, window, strides, counts))
    is_even = strides[0] == strides[1] or all(stride == 2 or size == k == 1 for size, k, stride, _ in axes)
    is_whole = all(n == size * stride + (0 if is_same else max(k - stride, 0)) for size, k, stride, n in axes)
    return max(strides) <= 2 and is_even and is_whole


def takes_resize(old: Sequence[int], new: Sequence[int], align_corners: bool, interpolates_centres: bool) -> bool:
    if tuple(old) == (1, 1):
        return True
    factors = {
        (n - align_corners) / max(size - align_corners, 1e-9) for size, n in zip(old, new) if (size, n) != (1, 1)
    }
    if interpolates_centres:
        return factors == {2} and 1 not in new
    return len(factors) == 1 and factors <= {2, 4, 8}


def takes_strided_slice(strides: Sequence[int]) -> bool:
    """Only the two axes before the channels may have a stride."""
    return min(strides) > 0 and {*strides[:-3], strides[-1]} == {1}


def takes_transpose(shape: Sequence[int], perm: Sequence[int]) -> bool:
    if math.prod(shape[:-3]) == 1 and list(perm[:-3]) == list(range(len(perm) - 3)):
        return max(shape) <= MAX_AXIS
    return math.prod(sorted(shape)[2:]) <= MAX_AXIS
