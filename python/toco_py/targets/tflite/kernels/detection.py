"""Non-maximum suppression, and the stock runtime's custom operator for SSD."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from toco_py.ir import dims
from toco_py.ir.dtypes import float32, int32
from toco_py.ir.model import Array, Type
from toco_py.ir.op import Op
from toco_py.ops import detection, shapes, slicing
from toco_py.ops.builder import Builder
from toco_py.ops.detection import DetectionPostProcess
from toco_py.targets.tflite.subgraph import Subgraph
from toco_py.targets.tflite.table import Builtin, custom, emits, lowers

MAX_PADDED = 1 << 16  # a larger limit means "all", and is not worth its static shape
FAR = 2.0**100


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
def non_max_suppression(w: Subgraph, op: Op, *inputs: Array) -> Builtin:
    return Builtin("NON_MAX_SUPPRESSION_V4", inputs, "NonMaxSuppressionV4Options")


@lowers(detection.NonMaxSuppression)
def suppress_by_rank(
    b: Builder, op: Op, boxes: Array, scores: Array, limit: Array, max_overlap: Array, min_score: Array
) -> Sequence[Array]:
    """The kernel orders equal scores arbitrarily, so it is given each box's rank instead."""
    scores = b.select(scores > min_score, scores, min_score)  # equal elements sort fast, and NaN does not sort
    if not scores.is_static:  # the padding needs a box to point at
        boxes, scores = b.pad(boxes, [(0, 1), (0, 0)]), b.concat([scores, b.reshape(min_score, [1])], 0)
    total = b.dim(scores, 0)
    if limit.splat is None or limit.splat > MAX_PADDED:
        limit = b.minimum(limit, total)
    scores, order = b.top_k(scores, total)
    ranks = b.select(scores > min_score, b.cast(b.range(total, 0, -1), float32), 0)
    boxes = _self_suppressing(b, boxes, max_overlap)
    thresholds = b.minimum(detection.inclusive_overlap(b, max_overlap), 1), b.constant(0, float32)
    kept, count = b.apply(PaddedSuppression(), [b.gather(boxes, order), ranks, limit, *thresholds])
    return [b.slice(b.gather(x, kept), [0], [count]) for x in (order, scores)]


def _self_suppressing(b: Builder, boxes: Array, max_overlap: Array) -> Array:
    """The kernel keeps a box again and again unless it suppresses itself, as a flat one does not.

    A box that can suppress no other is therefore swapped for one of its own, far from all the rest.
    """
    sides = b.narrow(boxes, 1, 2, 2) - b.narrow(boxes, 1, 0, 2)
    areas = b.abs(b.narrow(sides, 1, 0, 1) * b.narrow(sides, 1, 1, 1))
    places = b.expand_dims(b.cast(b.range(0, b.dim(boxes, 0)), float32), 1)
    apart = places * [0, 1, 0, 1] + [FAR, 0, 2 * FAR, 1]
    return b.select((areas > 0) & (areas < 2.0**126) & (max_overlap < 1), boxes, apart)


def _padded_and_count(x: Array) -> Sequence[Array] | None:
    """If x is a result of `suppress_by_rank`: the vector it was cut from, and its length as a vector."""
    cut = x.made_by(slicing.Slice)
    length = cut and cut.inputs[2].made_by(shapes.Reshape)
    return cut.inputs[::2] if cut and length and length.inputs[0].made_by(PaddedSuppression) else None


@lowers(shapes.Shape)
def read_count(b: Builder, op: Op, x: Array) -> Array | None:
    found = _padded_and_count(x)
    if found is None:
        return None
    found[1].known = np.array(x.shape, object)
    return found[1]


@lowers(slicing.Concat)
def keep_padded(b: Builder, op: Op, first: Array, *others: Array) -> Array | None:
    """Detectors pad the results again. Never cutting them keeps shapes static, so the runtime plans memory once."""
    found = _padded_and_count(first)
    fill = others[0].made_by(shapes.BroadcastTo) if len(others) == 1 else None
    if found is None or fill is None or fill.inputs[0].rank:
        return None
    whole, count = found
    if not whole.is_static or op.infer(first, *others)[1] != whole.shape:
        return None
    return b.select(b.range(0, whole.size) < count, whole, fill.inputs[0])


@emits(DetectionPostProcess)
def detection_post_process(w: Subgraph, op: DetectionPostProcess, *inputs: Array) -> Builtin:
    from flatbuffers import flexbuffers

    return custom("TFLite_Detection_PostProcess", inputs, bytes(flexbuffers.Dumps(op.attributes())))
