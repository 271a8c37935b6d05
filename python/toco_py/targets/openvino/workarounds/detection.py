"""Non-max suppression and crops with TensorFlow's results."""

from __future__ import annotations

from collections.abc import Sequence

from toco_py.ir.model import Array
from toco_py.ir.op import Op
from toco_py.ops import detection, image
from toco_py.ops.builder import Builder
from toco_py.passes.rewriter import Rules
from toco_py.targets.openvino.ops import SuppressionRows

lowers = Rules()


@lowers(detection.NonMaxSuppression)
def suppress_as_a_batch(
    b: Builder, op: Op, boxes: Array, scores: Array, limit: Array, max_overlap: Array, min_score: Array
) -> Sequence[Array]:
    batch = [b.reshape(boxes, [1, b.dim(boxes, 0), 4]), b.with_rank(scores, 3)]  # the 4 may have been open
    limit, min_overlap = b.minimum(limit, b.dim(scores, 0)), detection.inclusive_overlap(b, max_overlap)
    kept = b.gather(b.emit(SuppressionRows(), *batch, limit, min_overlap, min_score), 2, 1)
    return kept, b.gather(scores, kept)


@lowers(image.DivideByCount)
def divide_in_two_steps(b: Builder, op: Op, x: Array, count: Array) -> Array:
    """The runtime multiplies by the inverse. The quotient's leading 12 bits leave an exact remainder to correct it."""
    rough = x / count
    shifted = image.prevent_fma(b, rough * 4097)
    leading = shifted - (shifted - rough)
    return leading + (x - leading * count) / count
