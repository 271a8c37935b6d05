"""Where OpenVINO's resizing would read other pixels than TensorFlow's."""

from __future__ import annotations

from toco_py.decompositions import decompose
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.image import ResizeNearest
from toco_py.targets.openvino.table import lowers

EXACT_RATIOS = (1, 2, 4, 8, 16, 32, 64)


@lowers(ResizeNearest)
def gather_nearest(b: Builder, op: ResizeNearest, x: Array, size: Array) -> Array | None:
    """The kernel divides by new / old where TensorFlow multiplies by old / new; only powers of two round alike."""
    exact = not op.align_corners and all(
        new is not None and any(new == old * ratio or old == new * ratio for ratio in EXACT_RATIOS)
        for old, new in zip(x.shape[1:3], size.elements())
    )
    return None if exact else decompose(b, op, x, size)
