"""--fuse_detection with TFLite_Detection_PostProcess."""

from __future__ import annotations

import numpy as np

from toco_py.ir.dtypes import FLOAT32_MAX, float32
from toco_py.ir.model import Model
from toco_py.ops.builder import Builder
from toco_py.ops.detection import FLOAT_TINY, DetectionPostProcess
from toco_py.passes import detection
from toco_py.passes.detection.fusing import Candidates, Survivors, centred
from toco_py.passes.detection.matching import Detector, Mismatch


def fuse_detection(model: Model) -> Model:
    return detection.fuse_detection(model, _suppress)


def _suppress(b: Builder, detector: Detector, candidates: Candidates) -> Survivors:
    offsets, scores, anchors, scales, clipped, valid = candidates
    if detector.variants > 1:
        raise Mismatch("each class has its own boxes, as in Faster R-CNN, which only OpenVINO's operator takes")
    if detector.clips_first:  # the operator cannot clip, so the clipped boxes become its anchors
        anchors, offsets = b.select(valid, b.squeeze(clipped, [1]), [0, 0, 1, 1]), b.full_like(offsets, 0)
    if detector.max_overlap == 0:
        raise Mismatch("the overlap threshold is 0, which TFLite's operator does not take")
    per_class = min(detector.per_class, detector.rows)
    rows = detector.classes * per_class  # all of them, because boxes outside the window are dropped afterwards
    # The operator keeps a score that equals its threshold.
    lowest = float(np.nextafter(np.float32(max(detector.min_score, -FLOAT32_MAX)), np.float32(np.inf)))
    thresholds = lowest if abs(lowest) > FLOAT_TINY else FLOAT_TINY, detector.max_overlap
    op = DetectionPostProcess(detector.classes, rows, 1, per_class, True, *thresholds, *scales.tolist())
    inputs = [b.reshape(offsets, [1, -1, 4]), b.expand_dims(scores, 0), centred(b, anchors)]
    boxes, labels, scores, count = (b.squeeze(y, [0]) for y in b.apply(op, inputs))
    return Survivors(boxes, scores, labels, b.cast(b.range(0, rows), float32) < count)
