"""The runtimes' fused post-processing of detectors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from toco_py.ir import dims
from toco_py.ir.dtypes import float32, int32
from toco_py.ir.model import Array, Type
from toco_py.ir.op import Op
from toco_py.ops import suppression
from toco_py.ops.operands import require
from toco_py.ops.suppression import FLOAT_TINY, NonMaxSuppression

if TYPE_CHECKING:
    from toco_py.ops.builder import Builder

FLOAT_MAX = (2 - 2.0**-23) * 2.0**127


def halves(b: Builder, boxes: Array) -> tuple[Array, Array]:
    return b.narrow(boxes, -1, 0, 2), b.narrow(boxes, -1, 2, 2)


def decoded(b: Builder, offsets: Array, scales: np.ndarray, anchors: Array) -> Array:
    """Corner boxes, from anchors as (y, x, height, width) that are shifted by a share of their size and stretched."""
    (shifts, stretches), (centres, sizes) = halves(b, offsets / scales), halves(b, anchors)
    centres, radii = shifts * sizes + centres, b.exp(stretches) * (sizes * 0.5)
    return b.concat([centres - radii, centres + radii], -1)


def _decoded_values(offsets: np.ndarray, scales: Any, anchors: np.ndarray) -> np.ndarray:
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
    def min_score(self) -> Any:
        """As NonMaxSuppression means it: a score equal to the threshold is kept. Denormals count as zero."""
        below = np.nextafter(np.float32(self.nms_score_threshold), np.float32(-np.inf))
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
        boxes, scores = _decoded_values(offsets[0, :, :4], self.scales, anchors), scores[0, :, -self.num_classes :]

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

    def expand(self, b: Builder, offsets: Array, scores: Array, anchors: Array) -> Sequence[Array]:
        boxes = decoded(b, b.narrow(b.squeeze(offsets, [0]), 1, 0, 4), self.scales, anchors)
        scores = b.narrow(scores, 2, b.dim(scores, 2) - self.num_classes, self.num_classes)
        thresholds = b.constant(self.nms_iou_threshold, float32), b.constant(self.min_score, float32)
        *columns, count = (self._by_class if self.use_regular_nms else self._by_box)(b, boxes, scores, *thresholds)
        return [*columns, b.reshape(b.cast(count, float32), [1])]

    def _by_class(self, b: Builder, boxes: Array, scores: Array, max_overlap: Array, min_score: Array) -> list[Array]:
        boxes, limit = b.reshape(boxes, [1, -1, 1, 4]), min(self.detections_per_class, self.max_detections)
        count = min(self.max_detections, limit * self.num_classes)
        indices, scores = suppression.suppress_each_class(b, boxes, scores, limit, max_overlap, min_score, -FLOAT_MAX)
        boxes, scores, labels, used = suppression.best_of_classes(b, boxes, indices, scores, limit, count)
        columns = [b.select(b.expand_dims(used, 2), boxes, 0), b.select(used, labels, 0), b.select(used, scores, 0)]
        amounts = [(0, 0), (0, self.rows - count), (0, 0)]
        return [*(b.pad(x, amounts[: x.rank]) for x in columns), b.sum(b.cast(used, int32))]

    def _by_box(self, b: Builder, boxes: Array, scores: Array, max_overlap: Array, min_score: Array) -> list[Array]:
        scores, limit = b.squeeze(scores, [0]), self.max_detections
        kept, _ = b.apply(
            NonMaxSuppression(), [boxes, b.max(scores, [1]), b.constant(limit, int32), max_overlap, min_score]
        )
        count, width = b.dim(kept, 0), min(self.max_classes_per_detection, self.num_classes)
        kept, used = suppression.padded(b, kept, limit), b.reshape(b.range(0, limit) < count, [-1, 1, 1])
        scores, labels = b.top_k(b.gather(scores, kept), width)
        boxes = b.tile(b.expand_dims(b.gather(boxes, kept), 1), [1, width, 1])
        table = b.concat([boxes, b.stack([b.cast(labels, float32), scores], 2)], 2)
        table = b.pad(b.select(used, table, 0), [(0, 0), (0, self.max_classes_per_detection - width), (0, 0)])
        table = b.reshape(table, [1, self.rows, 6])
        return [b.narrow(table, 2, 0, 4), b.pick(table, 4, 2), b.pick(table, 5, 2), count]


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
            boxes = _decoded_values(offsets[:, 0 if self.share_location else label] * factors, 1, anchors)
            boxes = boxes.clip(0, 1) if self.clip_before_nms else boxes
            kept, best = NonMaxSuppression().evaluate(boxes, scores[:, label], len(boxes), *thresholds)
            table[used : used + len(kept), 1:] = np.column_stack([np.full(len(kept), label), best, boxes[kept]])
            used += len(kept)
        table[used, 0] = -1
        return table[None, None]
