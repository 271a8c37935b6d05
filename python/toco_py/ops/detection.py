"""Non-maximum suppression, and the runtimes' fused post-processing of detectors.

A box is [y1, x1, y2, x2], with its corners in either order.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from toco_py.ir import dims
from toco_py.ir.dtypes import float32, int32
from toco_py.ir.model import Array, Size, Type
from toco_py.ir.op import UNBOUNDED, Bounds, BoundsOf, Op
from toco_py.ops.operands import require

if TYPE_CHECKING:
    from toco_py.ops.builder import Builder

FLOAT_TINY = 2.0**-126  # the smallest float32 that is not denormal
Scalar: TypeAlias = "float | np.float32 | np.ndarray"


class NonMaxSuppression(Op):
    """The indices and scores of the boxes kept, best first; ties go to the lower index.

    A box is kept if its score is above `min_score`, and its overlap with no kept box is above `max_overlap`.
    """

    def infer(self, boxes: Array, scores: Array, limit: Array, max_overlap: Array, min_score: Array) -> list[Type]:
        check_nms_operands(boxes, scores, limit, max_overlap, min_score)
        require(boxes.dtype == scores.dtype == float32, "boxes and scores must be floats")
        count = 0 if scores.shape == (0,) or limit.splat == 0 else dims.fresh(dims.FROM_SELECTION)
        return [(int32, (count,)), (float32, (count,))]

    def evaluate(
        self, boxes: np.ndarray, scores: np.ndarray, limit: Scalar, max_overlap: Scalar, min_score: Scalar
    ) -> list[np.ndarray]:
        order = np.flatnonzero(scores > min_score)
        order = order[np.argsort(-scores[order], kind="stable")]
        low, high = np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])
        areas = (high - low).prod(1)
        kept: list[int] = []
        while len(order) and len(kept) < limit:
            best, order = order[0], order[1:]
            kept.append(best)
            common = np.maximum(np.minimum(high[order], high[best]) - np.maximum(low[order], low[best]), 0).prod(1)
            order = order[~(common / (areas[order] + areas[best] - common) > max_overlap)]
        return [np.array(kept, np.int32), scores[kept]]

    def simplify(self, b: Builder, boxes: Array, scores: Array, limit: Array, *thresholds: Array) -> list[Array] | None:
        if scores.shape == (0,) or limit.splat == 0:
            return [b.constant([], int32), b.constant([], float32)]
        return None


class StaticSuppression(Op):
    """NonMaxSuppression with static shapes: `limit` indices, and how many of them are of kept boxes.

    The other indices repeat the first, or are 0.
    The scores may have a leading axis of independent groups. The boxes have it too, unless the groups share them.
    """

    limit: int

    def infer(self, boxes: Array, scores: Array, max_overlap: Array, min_score: Array) -> list[Type]:
        return [(int32, (*scores.shape[:-1], self.limit)), (int32, scores.shape[:-1])]

    def evaluate(
        self, boxes: np.ndarray, scores: np.ndarray, max_overlap: Scalar, min_score: Scalar
    ) -> list[np.ndarray]:
        groups = scores.shape[:-1]
        indices, counts = np.zeros((*groups, self.limit), np.int32), np.zeros(groups, np.int32)
        for at in np.ndindex(groups):
            own = boxes[at[: boxes.ndim - 2]]
            kept, _ = NonMaxSuppression().evaluate(own, scores[at], self.limit, max_overlap, min_score)
            indices[at] = np.pad(kept, (0, self.limit - len(kept)), constant_values=kept[0] if len(kept) else 0)
            counts[at] = len(kept)
        return [indices, counts]

    def output_bounds(self, inputs: Sequence[Array], bounds_of: BoundsOf) -> Sequence[Bounds]:
        return [(0, inputs[1].static_shape[-1] - 1), (0, self.limit)]


def check_nms_operands(boxes: Array, scores: Array, limit: Array, max_overlap: Array, min_score: Array) -> None:
    require(scores.rank == 1 and dims.compatible(boxes.shape, (scores.shape[0], 4)), "needs a score for each [4] box")
    require(limit.rank == max_overlap.rank == min_score.rank == 0, "the limit and the thresholds must be scalars")
    require((limit.splat or 0) >= 0, "max_output_size is negative")
    require(0 <= (max_overlap.splat or 0) <= 1, "iou_threshold must be in [0, 1]")


def inclusive_overlap(b: Builder, max_overlap: Array) -> Array:
    """The next float32, for a kernel that suppresses at >= its threshold. The runtimes treat denormals as zero."""
    return b.maximum(max_overlap + max_overlap * (0.625 * 2.0**-23), FLOAT_TINY)


def pad_to_length(b: Builder, vector: Array, length: Size, value: float = 0) -> Array:
    return b.concat([vector, b.full([length - b.dim(vector, 0)], value, vector.dtype)], 0)


def _decode_box_values(offsets: np.ndarray, scales: np.ndarray | float, anchors: np.ndarray) -> np.ndarray:
    offsets = offsets / np.asarray(scales, np.float64)
    centres = (offsets[:, :2] * anchors[:, 2:] + anchors[:, :2]).astype(np.float32)
    radii = (0.5 * np.exp(offsets[:, 2:]) * anchors[:, 2:]).astype(np.float32)
    return np.concatenate([centres - radii, centres + radii], 1)


class DetectionPostProcess(Op):
    """TFLite's operator, with its attributes. Decodes the boxes of one image, and keeps the best.

    Operands: [1, boxes, 4 or more] offsets, [1, boxes, classes] scores with or without a leading background, and
    [boxes, 4] anchors as (y, x, height, width). Results: boxes, classes, scores and their count, padded with zeros.
    """

    num_classes: int
    max_detections: int
    max_classes_per_detection: int
    detections_per_class: int
    use_regular_nms: bool  # each class on its own; else each box competes with its best score
    nms_score_threshold: float
    nms_iou_threshold: float
    y_scale: float
    x_scale: float
    h_scale: float
    w_scale: float

    @property
    def rows(self) -> int:
        return self.max_detections * self.max_classes_per_detection

    @property
    def scales(self) -> np.ndarray:
        return np.array([self.y_scale, self.x_scale, self.h_scale, self.w_scale], np.float32)

    @property
    def min_score(self) -> np.float32:
        """As NonMaxSuppression means it: a score equal to the threshold is kept. Denormals count as zero."""
        below: np.float32 = np.nextafter(np.float32(self.nms_score_threshold), np.float32(-np.inf))
        return below if abs(below) >= FLOAT_TINY else np.float32(0 if below > 0 else -FLOAT_TINY)

    def infer(self, offsets: Array, scores: Array, anchors: Array) -> list[Type]:
        require(offsets.rank == scores.rank == 3, "the box encodings and the scores must have rank 3")
        require(
            dims.compatible(dims.unify(offsets.shape[:2], scores.shape[:2]), (1, anchors.shape[0])), "needs one image"
        )
        require(dims.compatible(anchors.shape[1:], (4,)) and offsets.shape[2] not in range(4), "a box has 4 numbers")
        fits = any(dims.may_equal(scores.shape[2], self.num_classes + extra) for extra in (0, 1))
        require(fits, f"scores of {scores} do not fit {self.num_classes} classes")
        require(min(self.num_classes, self.rows, self.detections_per_class) > 0, "the counts must be positive")
        require(0 < self.nms_iou_threshold <= 1, "nms_iou_threshold must be in (0, 1]")
        return [(float32, (1, self.rows, 4)), (float32, (1, self.rows)), (float32, (1, self.rows)), (float32, (1,))]

    def evaluate(self, offsets: np.ndarray, scores: np.ndarray, anchors: np.ndarray) -> list[np.ndarray]:
        boxes, scores = _decode_box_values(offsets[0, :, :4], self.scales, anchors), scores[0, :, -self.num_classes :]

        def suppress(column: np.ndarray, limit: int) -> np.ndarray:
            return NonMaxSuppression().evaluate(boxes, column, limit, self.nms_iou_threshold, self.min_score)[0]

        if self.use_regular_nms:
            found = [
                (row, k) for k, column in enumerate(scores.T) for row in suppress(column, self.detections_per_class)
            ]
            slots = dict(enumerate(sorted(found, key=lambda place: -scores[place])[: self.max_detections]))
            count = len(slots)
        else:
            kept, width = suppress(scores.max(1), self.max_detections), self.max_classes_per_detection
            labels = np.argsort(-scores[kept], axis=1, kind="stable")[:, :width]
            slots = {at * width + rank: (kept[at], int(label)) for (at, rank), label in np.ndenumerate(labels)}
            count = len(kept)
        table = np.zeros((1, self.rows, 6), np.float32)
        for slot, (row, label) in slots.items():
            table[0, slot] = [*boxes[row], label, scores[row, label]]
        return [table[..., :4], table[..., 4], table[..., 5], np.array([count])]

    def output_bounds(self, inputs: Sequence[Array], bounds_of: BoundsOf) -> Sequence[Bounds]:
        return [UNBOUNDED, (0, self.num_classes - 1), UNBOUNDED, (0, self.rows)]


class DetectionOutput(Op):
    """OpenVINO's operator, for one image whose class 0 is the background. Boxes have x before y.

    Operands: [1, boxes * (1 or classes) * 4] offsets, [1, boxes * classes] scores, and [1, 2, boxes * 4] corner anchors
    and factors for the offsets. Each row of the result is (image, class, score, box), by class and then best first.
    The image of the first unused row is -1, and all else after it is 0.
    """

    share_location: bool
    clip_before_nms: bool
    confidence_threshold: float
    nms_threshold: float

    def infer(self, offsets: Array, scores: Array, priors: Array) -> Type:
        return float32, (1, 1, scores.shape[1], 7)

    def evaluate(self, offsets: np.ndarray, scores: np.ndarray, priors: np.ndarray) -> np.ndarray:
        corners, factors = priors.reshape(2, -1, 4)
        anchors = np.concatenate([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]], 1)
        table, used = np.zeros((scores.size, 7), np.float32), 0
        offsets, scores = offsets.reshape(len(corners), -1, 4), scores.reshape(len(corners), -1)
        thresholds = np.float32(self.nms_threshold), np.float32(self.confidence_threshold)
        for label in range(1, scores.shape[1]):
            boxes = _decode_box_values(offsets[:, 0 if self.share_location else label] * factors, 1, anchors)
            boxes = boxes.clip(0, 1) if self.clip_before_nms else boxes
            kept, best = NonMaxSuppression().evaluate(boxes, scores[:, label], len(boxes), *thresholds)
            table[used : used + len(kept), 1:] = np.column_stack([np.full(len(kept), label), best, boxes[kept]])
            used += len(kept)
        table[used, 0] = -1
        return table[None, None]
