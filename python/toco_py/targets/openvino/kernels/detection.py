"""The operators of object detectors."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from toco_py.ir import dims
from toco_py.ir.dtypes import float32, int32
from toco_py.ir.model import Array, Type
from toco_py.ir.op import Op
from toco_py.ops import detection, image
from toco_py.ops.builder import Builder
from toco_py.ops.detection import DetectionOutput
from toco_py.targets.openvino.network import Network
from toco_py.targets.openvino.table import Layer, emits, lowers


class SuppressionRows(Op):
    """OpenVINO's kernel on one image and one class. It suppresses at >= `min_overlap`, and gives rows (0, 0, box)."""

    def infer(self, boxes: Array, scores: Array, limit: Array, min_overlap: Array, min_score: Array) -> Type:
        return int32, (dims.fresh(), 3)

    def evaluate(
        self, boxes: np.ndarray, scores: np.ndarray, limit: np.ndarray, min_overlap: np.ndarray, min_score: np.ndarray
    ) -> np.ndarray:
        max_overlap = np.nextafter(min_overlap, np.float32(0))
        kept, _ = detection.NonMaxSuppression().evaluate(boxes[0], scores[0, 0], limit, max_overlap, min_score)
        return kept[:, None] * [0, 0, 1]


@emits(SuppressionRows)
def non_max_suppression(w: Network, op: Op, *inputs: Array) -> None:
    (rows,) = w.operator.outputs
    layer = Layer(
        "NonMaxSuppression", 9, inputs, box_encoding="corner", sort_result_descending=False, output_type=int32
    )
    w.add(layer, rows, Array(float32, rows.shape), Array(int32, (1,)))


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


@emits(DetectionOutput)
def detection_output(w: Network, op: DetectionOutput, *inputs: Array) -> Layer:
    return Layer(
        "DetectionOutput",
        8,
        inputs,
        **op.attributes(),
        background_label_id=0,
        top_k=-1,  # it would cut before suppression, where TensorFlow cuts after
        keep_top_k=[-1],
        code_type="caffe.PriorBoxParameter.CENTER_SIZE",
        variance_encoded_in_target=False,
        clip_after_nms=False,
        decrease_label_id=False,
        normalized=True,
        input_height=1,
        input_width=1,
        objectness_score=0.0,
    )
