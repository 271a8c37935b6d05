"""--fuse_detection with DetectionOutput."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from toco_py.decompositions.detection import decode_boxes, split_boxes
from toco_py.ir.dtypes import FLOAT32_MAX, float32, int32
from toco_py.ir.model import Array, Model
from toco_py.ops.builder import Builder
from toco_py.ops.detection import DetectionOutput, DetectionPostProcess
from toco_py.ops.reductions import ArgMax
from toco_py.passes import detection
from toco_py.passes.detection.fusing import Candidates, Survivors, nearest_rows, top_detections, zeros_after
from toco_py.passes.detection.matching import Detector, Mismatch
from toco_py.passes.rewriter import Rules

X_FIRST = [1, 0, 3, 2]

replacing_tflite_operator = Rules()


def fuse_detection(model: Model) -> Model:
    return detection.fuse_detection(model, _suppress, replacing_tflite_operator)


def _suppress(b: Builder, detector: Detector, candidates: Candidates) -> Survivors:
    offsets, scores, anchors, scales, *_ = candidates
    min_score = max(detector.min_score, -FLOAT32_MAX)
    op = DetectionOutput(detector.variants == 1, detector.clips_first, min_score, detector.max_overlap)
    return _detection_output(b, op, detector.per_class, offsets, scores, anchors, scales)


def _detection_output(
    b: Builder, op: DetectionOutput, per_class: int, offsets: Array, scores: Array, anchors: Array, scales: np.ndarray
) -> Survivors:
    offsets = b.pad(b.gather(offsets, X_FIRST, 2), [(0, 0), (0 if op.share_location else 1, 0), (0, 0)])
    priors = b.stack([b.gather(anchors, X_FIRST, 1), b.full_like(anchors, 1 / scales[X_FIRST])])
    inputs = b.reshape(offsets, [1, -1]), b.reshape(b.pad(scores, [(0, 0), (1, 0)]), [1, -1])
    table = b.reshape(b.emit(op, *inputs, b.reshape(priors, [1, 2, -1])), [-1, 7])
    labels, per_class = b.pick(table, 1, 1), min(per_class, anchors.static_shape[0])
    # A class's rows are consecutive, so one past the limit has the class of the row that far before it.
    earlier = b.narrow(b.pad(labels, [(per_class, 0)]), 0, 0, b.dim(labels, 0))
    boxes = b.gather(table, [3 + column for column in X_FIRST], 1)
    return Survivors(boxes, b.pick(table, 2, 1), labels - 1, labels > earlier)


@replacing_tflite_operator(DetectionPostProcess)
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
    boxes, kept, labels, count = top_detections(b, found, op.max_detections, clips=False, drops_flat=False)
    if not op.use_regular_nms:  # the boxes competed as one class
        rows = nearest_rows(b, decode_boxes(b, offsets, op.scales, anchors), b.squeeze(ranked, [1]), boxes, kept)
        labels = zeros_after(b, count, b.cast(b.emit(ArgMax(1, int32), b.gather(scores, rows)), float32))
    amounts = [(0, op.rows - op.max_detections), (0, 0)]
    return [b.expand_dims(y, 0) for y in (*(b.pad(x, amounts[: x.rank]) for x in (boxes, labels, kept)), count)]
