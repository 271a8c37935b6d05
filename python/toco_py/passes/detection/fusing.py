"""Builds a detector's post-processing around a runtime's fused operator, with static shapes throughout."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from toco_py.decompositions.detection import decode_boxes, split_boxes
from toco_py.ir.dtypes import FLOAT32_MAX, float32, int32
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.detection import FLOAT_TINY, DetectionOutput, DetectionPostProcess
from toco_py.ops.reductions import ArgMax, ArgMin
from toco_py.passes.detection.matching import Detector, Mismatch
from toco_py.passes.rewriter import Rules

X_FIRST = [1, 0, 3, 2]

to_detection_output = Rules()


class Survivors(NamedTuple):
    """Rows for the boxes that suppression keeps."""

    boxes: Array
    scores: Array
    labels: Array
    used: Array


def suppressed(b: Builder, detector: Detector, anchors: Array, scales: np.ndarray, openvino: bool) -> Survivors:
    """`anchors` are [rows, 4] corners. Boxes come out in units of the window, not yet clipped."""
    anchors, scores = _in_window(b, detector, anchors), _class_scores(b, detector)
    offsets = b.reshape(detector.offsets, [detector.rows, detector.variants, 4])
    clipped = b.clamp(decode_boxes(b, offsets, scales, b.expand_dims(_centred(b, anchors), 1)), 0, 1)
    # A first stage pads its proposals with flat boxes.
    valid = _has_area(b, clipped) if detector.clips_first else b.expand_dims(_has_area(b, anchors), 1)
    if not (valid.constant and valid.value.all()):
        scores = b.select(valid, scores, -FLOAT32_MAX)
    if openvino:
        min_score = max(detector.min_score, -FLOAT32_MAX)
        op = DetectionOutput(detector.variants == 1, detector.clips_first, min_score, detector.max_overlap)
        return _detection_output(b, op, detector.per_class, offsets, scores, anchors, scales)
    if detector.variants > 1:
        raise Mismatch("each class has its own boxes, as in Faster R-CNN, which only OpenVINO's operator takes")
    if detector.clips_first:  # the operator cannot clip, so the clipped boxes become its anchors
        anchors, offsets = b.select(valid, b.squeeze(clipped, [1]), [0, 0, 1, 1]), b.full_like(offsets, 0)
    return _post_process(b, detector, offsets, scores, anchors, scales)


def _in_window(b: Builder, detector: Detector, boxes: Array) -> Array:
    if detector.window is None:
        return boxes
    return boxes / b.stack([b.reshape(b.array(size, float32), []) for size in detector.window] * 2)


def _class_scores(b: Builder, detector: Detector) -> Array:
    scores = b.reshape(detector.scores, [detector.rows, -1])
    return b.narrow(scores, 1, b.dim(scores, 1) - detector.classes, -1)


def _centred(b: Builder, boxes: Array) -> Array:
    low, high = split_boxes(b, boxes)
    return b.concat([(low + high) * 0.5, high - low], -1)


def _has_area(b: Builder, boxes: Array) -> Array:
    low, high = split_boxes(b, boxes)
    sides = high - low
    return b.pick(sides, 0, -1) * b.pick(sides, 1, -1) > 0


def _post_process(
    b: Builder, detector: Detector, offsets: Array, scores: Array, anchors: Array, scales: np.ndarray
) -> Survivors:
    if detector.max_overlap == 0:
        raise Mismatch("the overlap threshold is 0, which TFLite's operator does not take")
    per_class = min(detector.per_class, detector.rows)
    rows = detector.classes * per_class  # all of them, because boxes outside the window are dropped afterwards
    # The operator keeps a score that equals its threshold.
    lowest = float(np.nextafter(np.float32(max(detector.min_score, -FLOAT32_MAX)), np.float32(np.inf)))
    thresholds = lowest if abs(lowest) > FLOAT_TINY else FLOAT_TINY, detector.max_overlap
    op = DetectionPostProcess(detector.classes, rows, 1, per_class, True, *thresholds, *scales.tolist())
    inputs = [b.reshape(offsets, [1, -1, 4]), b.expand_dims(scores, 0), _centred(b, anchors)]
    boxes, labels, scores, count = (b.squeeze(y, [0]) for y in b.apply(op, inputs))
    return Survivors(boxes, scores, labels, b.cast(b.range(0, rows), float32) < count)


def _detection_output(
    b: Builder, op: DetectionOutput, per_class: int, offsets: Array, scores: Array, anchors: Array, scales: np.ndarray
) -> Survivors:
    offsets = b.pad(b.gather(offsets, X_FIRST, 2), [(0, 0), (0 if op.share_location else 1, 0), (0, 0)])
    priors = b.stack([b.gather(anchors, X_FIRST, 1), b.full_like(anchors, 1 / scales[X_FIRST])])
    inputs = b.reshape(offsets, [1, -1]), b.reshape(b.pad(scores, [(0, 0), (1, 0)]), [1, -1])
    table = b.reshape(b.emit(op, *inputs, b.reshape(priors, [1, 2, -1])), [-1, 7])
    labels, per_class = b.pick(table, 1, 1), min(per_class, b.dim(anchors, 0))
    # A class's rows are consecutive, so one past the limit has the class of the row that far before it.
    earlier = b.narrow(b.pad(labels, [(per_class, 0)]), 0, 0, b.dim(labels, 0))
    boxes = b.gather(table, [3 + column for column in X_FIRST], 1)
    return Survivors(boxes, b.pick(table, 2, 1), labels - 1, labels > earlier)


def best(b: Builder, found: Survivors, total: int, clips: bool, drops_flat: bool) -> list[Array]:
    """The boxes, scores and classes of the best detections, padded with zeros, and their count."""
    boxes = b.clamp(found.boxes, 0, 1) if clips else found.boxes
    used, count = found.used & _has_area(b, boxes) if drops_flat else found.used, min(total, b.dim(boxes, 0))
    scores, order = b.top_k(b.select(used, found.scores, -FLOAT32_MAX), count)
    used = scores > -FLOAT32_MAX
    columns = [
        b.select(b.expand_dims(used, 1), b.gather(boxes, order), 0),
        b.select(used, scores, 0),
        b.select(used, b.gather(found.labels, order), 0),
    ]
    amounts = [(0, total - count), (0, 0)]
    return [*(b.pad(x, amounts[: x.rank]) for x in columns), b.cast(b.sum(b.cast(used, int32)), float32)]


def origins(b: Builder, detector: Detector, boxes: Array, scores: Array, labels: Array, count: Array) -> list[Array]:
    """For the results of `best`: the index of each detection's anchor, and that anchor's scores for all classes."""
    candidates = _in_window(b, detector, b.reshape(detector.boxes, [detector.rows, detector.variants, 4]))
    candidates = b.transpose(b.clamp(candidates, 0, 1) if detector.window else candidates, [1, 0, 2])
    labels = b.cast(labels, int32)
    candidates = b.gather(candidates, labels) if detector.variants > 1 else candidates
    rows = _nearest_rows(b, candidates, b.gather(b.swap_last_axes(_class_scores(b, detector)), labels), boxes, scores)
    all_scores = b.gather(b.reshape(detector.scores, [detector.rows, -1]), rows)
    return [_until(b, count, b.cast(rows, float32)), _until(b, count, all_scores)]


def _nearest_rows(b: Builder, all_boxes: Array, all_scores: Array, boxes: Array, scores: Array) -> Array:
    """Neither runtime's operator says which row a detection came from."""
    distances = b.sum(b.abs(b.expand_dims(boxes, 1) - all_boxes), [2]) + b.abs(b.expand_dims(scores, 1) - all_scores)
    return b.emit(ArgMin(1, int32), distances)


def _until(b: Builder, count: Array, x: Array) -> Array:
    """With zeros after the first `count` rows."""
    used = b.cast(b.range(0, b.dim(x, 0)), float32) < count
    return b.select(b.reshape(used, [-1] + [1] * (x.rank - 1)), x, 0)


@to_detection_output(DetectionPostProcess)
def exchange_operators(
    b: Builder, op: DetectionPostProcess, offsets: Array, scores: Array, anchors: Array
) -> Sequence[Array]:
    """For a graph that was exported with TFLite's operator."""
    if not (offsets.is_static and scores.is_static):
        raise Mismatch("the number of boxes is open, which --input_shapes can change", [b.source])
    if op.max_classes_per_detection > 1 and not op.use_regular_nms:
        raise Mismatch("OpenVINO's operator gives one class for each detection", [b.source])
    offsets, scores = b.narrow(b.squeeze(offsets, [0]), 1, 0, 4), b.squeeze(scores, [0])
    scores, (centres, sizes) = b.narrow(scores, 1, b.dim(scores, 1) - op.num_classes, -1), split_boxes(b, anchors)
    corners = b.concat([centres - sizes * 0.5, centres + sizes * 0.5], 1)
    ranked = scores if op.use_regular_nms else b.max(scores, [1], keep_dims=True)
    fused = DetectionOutput(True, False, float(op.min_score), op.nms_iou_threshold)
    limit = op.detections_per_class if op.use_regular_nms else op.max_detections
    found = _detection_output(b, fused, limit, b.expand_dims(offsets, 1), ranked, corners, op.scales)
    boxes, kept, labels, count = best(b, found, op.max_detections, clips=False, drops_flat=False)
    if not op.use_regular_nms:  # the boxes competed as one class
        rows = _nearest_rows(b, decode_boxes(b, offsets, op.scales, anchors), b.squeeze(ranked, [1]), boxes, kept)
        labels = _until(b, count, b.cast(b.emit(ArgMax(1, int32), b.gather(scores, rows)), float32))
    amounts = [(0, op.rows - op.max_detections), (0, 0)]
    return [b.expand_dims(y, 0) for y in (*(b.pad(x, amounts[: x.rank]) for x in (boxes, labels, kept)), count)]
