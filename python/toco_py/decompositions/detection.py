"""Box decoding, and TFLite's detection post-processing in terms of NonMaxSuppression."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from toco_py.decompositions import decomposes
from toco_py.decompositions.suppression import (
    best_of_classes,
    suppress_each_class,
    suppress_each_group,
    suppress_statically,
)
from toco_py.ir.dtypes import FLOAT32_MAX, float32, int32
from toco_py.ir.model import Array
from toco_py.ops import detection
from toco_py.ops.builder import Builder
from toco_py.ops.detection import DetectionPostProcess, NonMaxSuppression, StaticSuppression


def split_boxes(b: Builder, boxes: Array) -> tuple[Array, Array]:
    return b.narrow(boxes, -1, 0, 2), b.narrow(boxes, -1, 2, 2)


def decode_boxes(b: Builder, offsets: Array, scales: np.ndarray, anchors: Array) -> Array:
    """Corner boxes, from anchors as (y, x, height, width) that are shifted by a share of their size and stretched."""
    (shifts, stretches), (centres, sizes) = split_boxes(b, offsets / scales), split_boxes(b, anchors)
    centres, radii = shifts * sizes + centres, b.exp(stretches) * (sizes * 0.5)
    return b.concat([centres - radii, centres + radii], -1)


@decomposes(StaticSuppression)
def static_suppression(
    b: Builder, op: StaticSuppression, boxes: Array, scores: Array, max_overlap: Array, min_score: Array
) -> Sequence[Array]:
    if scores.rank == 1:
        return suppress_statically(b, op.limit, boxes, scores, max_overlap, min_score)

    def one_group(at: Array) -> Sequence[Array]:
        return b.apply(
            op, [b.gather(boxes, at) if boxes.rank == 3 else boxes, b.gather(scores, at), max_overlap, min_score]
        )

    return suppress_each_group(b, op.limit, scores, min_score, one_group)


@decomposes(DetectionPostProcess)
def detection_post_process(
    b: Builder, op: DetectionPostProcess, offsets: Array, scores: Array, anchors: Array
) -> Sequence[Array]:
    boxes = decode_boxes(b, b.narrow(b.squeeze(offsets, [0]), 1, 0, 4), op.scales, anchors)
    scores = b.narrow(scores, 2, b.dim(scores, 2) - op.num_classes, op.num_classes)
    thresholds = b.constant(op.nms_iou_threshold, float32), b.constant(op.min_score, float32)
    *columns, count = (_regular_nms if op.use_regular_nms else _fast_nms)(b, op, boxes, scores, *thresholds)
    return [*columns, b.reshape(b.cast(count, float32), [1])]


def _regular_nms(
    b: Builder, op: DetectionPostProcess, boxes: Array, scores: Array, max_overlap: Array, min_score: Array
) -> list[Array]:
    boxes, limit = b.reshape(boxes, [1, -1, 1, 4]), min(op.detections_per_class, op.max_detections)
    count = min(op.max_detections, limit * op.num_classes)
    indices, scores = suppress_each_class(b, boxes, scores, limit, max_overlap, min_score, -FLOAT32_MAX)
    boxes, scores, labels, used = best_of_classes(b, boxes, indices, scores, limit, count)
    columns = [b.select(b.expand_dims(used, 2), boxes, 0), b.select(used, labels, 0), b.select(used, scores, 0)]
    amounts = [(0, 0), (0, op.rows - count), (0, 0)]
    return [*(b.pad(x, amounts[: x.rank]) for x in columns), b.sum(b.cast(used, int32))]


def _fast_nms(
    b: Builder, op: DetectionPostProcess, boxes: Array, scores: Array, max_overlap: Array, min_score: Array
) -> list[Array]:
    scores, limit = b.squeeze(scores, [0]), op.max_detections
    kept, _ = b.apply(
        NonMaxSuppression(), [boxes, b.max(scores, [1]), b.constant(limit, int32), max_overlap, min_score]
    )
    count, width = b.dim(kept, 0), min(op.max_classes_per_detection, op.num_classes)
    kept, used = detection.pad_to_length(b, kept, limit), b.reshape(b.range(0, limit) < count, [-1, 1, 1])
    scores, labels = b.top_k(b.gather(scores, kept), width)
    boxes = b.tile(b.expand_dims(b.gather(boxes, kept), 1), [1, width, 1])
    table = b.concat([boxes, b.stack([b.cast(labels, float32), scores], 2)], 2)
    table = b.pad(b.select(used, table, 0), [(0, 0), (0, op.max_classes_per_detection - width), (0, 0)])
    table = b.reshape(table, [1, op.rows, 6])
    return [b.narrow(table, 2, 0, 4), b.pick(table, 4, 2), b.pick(table, 5, 2), b.array(count, int32)]
