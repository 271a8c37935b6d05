"""TensorFlow's non-maximum suppression from LiteRT's, which differs on ties, thresholds and flat boxes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from toco_py.ir.dtypes import float32, int32
from toco_py.ir.model import Array
from toco_py.ir.op import Op
from toco_py.ops import control, detection
from toco_py.ops.builder import Builder
from toco_py.passes.rewriter import Rules
from toco_py.targets.tflite.emit.detection import PaddedSuppression

MAX_PADDED = 1 << 16  # a larger limit means "all", and is not worth its static shape
FAR = 2.0**100

lowerings = Rules()


@lowerings(detection.NonMaxSuppression)
def suppress_by_rank(
    b: Builder, op: Op, boxes: Array, scores: Array, limit: Array, max_overlap: Array, min_score: Array
) -> Sequence[Array]:
    if not scores.is_static:  # the padding needs a box to point at
        boxes, scores = b.pad(boxes, [(0, 1), (0, 0)]), b.concat([scores, b.reshape(min_score, [1])], 0)
    if limit.splat is None or limit.splat > MAX_PADDED:
        limit = b.minimum(limit, b.dim(scores, 0))
    prepared = _self_suppressing(b, boxes, max_overlap)
    *results, count = _by_rank(b, lambda order: b.gather(prepared, order), scores, limit, max_overlap, min_score)
    return [b.slice(x, [0], [count]) for x in results]


@lowerings(detection.StaticSuppression)
def suppress_statically_by_rank(
    b: Builder, op: detection.StaticSuppression, boxes: Array, scores: Array, max_overlap: Array, min_score: Array
) -> Sequence[Array] | None:
    """A GPU may compute in float16, so boxes are prepared where it is kept out: after the sort, or in a branch."""
    from toco_py.decompositions.suppression import suppress_each_group

    def kept(in_order: Callable[[Array], Array], row: Array) -> Sequence[Array]:
        return _by_rank(b, in_order, row, b.constant(op.limit, int32), max_overlap, min_score)[::2]

    def with_shared_boxes() -> Sequence[Array]:
        in_order = functools.partial(b.gather, _self_suppressing(b, boxes, max_overlap))
        return suppress_each_group(b, op.limit, scores, min_score, lambda at: kept(in_order, b.gather(scores, at)))

    if scores.rank == 1:
        return kept(lambda order: _self_suppressing(b, b.gather(boxes, order), max_overlap), scores)
    if boxes.rank == 3:
        return None
    nothing = [b.full(Array(*each).static_shape, 0, int32) for each in op.infer(boxes, scores, max_overlap, min_score)]
    return control.cond(b, b.any(b.any(scores > min_score, [1])), with_shared_boxes, lambda: nothing)


def _by_rank(
    b: Builder, boxes_in: Callable[[Array], Array], scores: Array, limit: Array, max_overlap: Array, min_score: Array
) -> tuple[Array, Array, Array]:
    """`limit` indices and scores, and their count. The kernel orders equal scores arbitrarily, so it is given ranks."""
    total = b.dim(scores, 0)
    scores = b.select(scores > min_score, scores, min_score)  # equal elements sort fast, and NaN does not sort
    scores, order = b.top_k(scores, total)
    ranks = b.select(scores > min_score, b.cast(b.range(total, 0, -1), float32), 0)
    thresholds = b.minimum(detection.inclusive_overlap(b, max_overlap), 1), b.constant(0, float32)
    kept, count = b.apply(PaddedSuppression(), [boxes_in(order), ranks, limit, *thresholds])
    return b.gather(order, kept), b.gather(scores, kept), count


def _self_suppressing(b: Builder, boxes: Array, max_overlap: Array) -> Array:
    """The kernel keeps a box again and again unless it suppresses itself, as a flat one does not.

    A box that can suppress no other is therefore swapped for one of its own, far from all the rest.
    """
    sides = b.narrow(boxes, 1, 2, 2) - b.narrow(boxes, 1, 0, 2)
    areas = b.abs(b.narrow(sides, 1, 0, 1) * b.narrow(sides, 1, 1, 1))
    places = b.expand_dims(b.cast(b.range(0, b.dim(boxes, 0)), float32), 1)
    apart = places * [0, 1, 0, 1] + [FAR, 0, 2 * FAR, 1]
    return b.select((areas > 0) & (areas < 2.0**126) & (max_overlap < 1), boxes, apart)
