"""Non-maximum suppression, and the stock runtime's custom operator for SSD."""

from __future__ import annotations

import numpy as np

from toco_py.ir import dims
from toco_py.ir.dtypes import int32
from toco_py.ir.model import Array, Type
from toco_py.ir.op import Op
from toco_py.ops import detection
from toco_py.ops.detection import DetectionPostProcess
from toco_py.targets.tflite.builtin import Builtin, custom
from toco_py.targets.tflite.emit.registry import emits
from toco_py.targets.tflite.emit.selection import Selection


class PaddedSuppression(Op):
    """LiteRT's kernel: `limit` indices padded with zeros, and their count. It suppresses at >= `min_overlap`."""

    def infer(self, boxes: Array, scores: Array, limit: Array, min_overlap: Array, min_score: Array) -> list[Type]:
        (length,) = limit.elements()
        return [(int32, (dims.fresh(dims.FROM_SELECTION) if length is None else length,)), (int32, ())]

    def evaluate(
        self, boxes: np.ndarray, scores: np.ndarray, limit: np.ndarray, min_overlap: np.ndarray, min_score: np.ndarray
    ) -> list[np.ndarray]:
        max_overlap = np.nextafter(min_overlap, np.float32(0))
        kept, _ = detection.NonMaxSuppression().evaluate(boxes, scores, limit, max_overlap, min_score)
        return [np.pad(kept, (0, int(limit) - len(kept))), np.array(len(kept))]


@emits(PaddedSuppression)
def non_max_suppression(w: Selection, op: Op, *inputs: Array) -> Builtin:
    return Builtin("NON_MAX_SUPPRESSION_V4", inputs, "NonMaxSuppressionV4Options")


@emits(DetectionPostProcess)
def detection_post_process(w: Selection, op: DetectionPostProcess, *inputs: Array) -> Builtin:
    from flatbuffers import flexbuffers

    return custom("TFLite_Detection_PostProcess", inputs, bytes(flexbuffers.Dumps(op.attributes())))
