"""The operators of object detectors."""

from __future__ import annotations

from collections.abc import Sequence

from toco_py.decompositions.suppression import best_of_classes, overlaps_with, suppress_each_class, suppress_in_loop
from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.ir import dims
from toco_py.ir.dtypes import FLOAT32_MAX, float32, int32
from toco_py.ir.model import Array, Operand, Size
from toco_py.ops import detection
from toco_py.ops.builder import Builder
from toco_py.ops.detection import DetectionPostProcess
from toco_py.ops.image import CropAndResize
from toco_py.ops.operands import require


@converts("NonMaxSuppression", *[f"NonMaxSuppressionV{version}" for version in (2, 3, 4, 5)])
def ConvertNonMaxSuppressionOperator(
    b: Builder,
    node: Node,
    boxes: Array,
    scores: Array,
    limit: Array,
    max_overlap: Operand | None = None,
    min_score: Operand = -FLOAT32_MAX,
    sigma: Operand = 0,
) -> Sequence[Array]:
    dtype, max_overlap = scores.dtype, node.attr("iou_threshold") if max_overlap is None else max_overlap
    boxes, scores, max_overlap, min_score, sigma = (
        b.cast(x, float32) for x in (boxes, scores, max_overlap, min_score, sigma)
    )
    operands = scores, limit, max_overlap, min_score
    if sigma.splat == 0 or scores.size == 0:
        indices, kept = b.apply(detection.NonMaxSuppression(), [boxes, *operands])
    else:
        detection.check_nms_operands(boxes, *operands)
        require((sigma.splat or 0) >= 0, "soft_nms_sigma is negative")
        indices, kept = suppress_in_loop(b, overlaps_with(b, boxes), *operands, sigma)
    count = b.array(b.dim(indices, 0), int32)
    if node.attr("pad_to_max_output_size", False):
        indices, kept = detection.pad_to_length(b, indices, limit), detection.pad_to_length(b, kept, limit)
    return {"4": [indices, count], "5": [indices, b.cast(kept, dtype), count]}.get(node.op[-1], [indices])


@converts("NonMaxSuppressionWithOverlaps")
def ConvertNonMaxSuppressionWithOverlapsOperator(
    b: Builder, node: Node, overlaps: Array, scores: Array, limit: Array, max_overlap: Array, min_score: Array
) -> Array:
    require(scores.rank == 1 and dims.compatible(overlaps.shape, scores.shape * 2), "needs an overlap for each pair")

    def column(index: Array) -> Array:
        return b.reshape(b.gather(overlaps, index, 1), b.dims(scores))

    return suppress_in_loop(b, column, scores, limit, max_overlap, min_score, b.constant(0, float32))[0]


@converts("CombinedNonMaxSuppression")
def ConvertCombinedNonMaxSuppressionOperator(
    b: Builder, node: Node, boxes: Array, scores: Array, per_class: Array, total: Array, *thresholds: Array
) -> Sequence[Array]:
    require(boxes.rank == 4 and scores.rank == 3, "needs boxes of rank 4 and scores of rank 3")
    require(boxes.shape[2] == 1 or dims.may_equal(boxes.shape[2], scores.shape[2]), "needs one box, or one per class")
    require(all(x.splat is None or x.splat > 0 for x in (per_class, total)), "the output sizes must be positive")
    classes, (max_overlap, min_score) = b.dim(scores, 2), thresholds
    if node.attr("pad_per_class"):
        total = b.minimum(total, per_class * classes)
    limit = b.maximum(b.minimum(per_class, b.dim(scores, 1)), 1)
    if not isinstance(scores.shape[1], int) or scores.shape[1] == 0:  # unused slots need a box to read
        boxes = b.pad(boxes, [(0, 0), (0, 1), (0, 0), (0, 0)])
        scores = b.pad(scores, [(0, 0), (0, 1), (0, 0)], float("-inf"))
    count = b.minimum(total, limit * classes)
    # TensorFlow gives unused slots a score and a class of -1, and lets them displace lower scores.
    may_loop = not node.importer.options.task  # MediaPipe runs no loops
    indices, scores = suppress_each_class(b, boxes, scores, limit, max_overlap, min_score, -1, skips_empty=may_loop)
    found = b.minimum(b.sum(b.cast(indices >= 0, int32), [1]), total)
    boxes, scores, labels, used = best_of_classes(b, boxes, indices, scores, limit, count)
    boxes = b.clamp(boxes, 0, 1) if node.attr("clip_boxes") else boxes
    shown = b.range(0, count) < b.expand_dims(found, 1)
    columns = [
        b.select(b.expand_dims(shown & used, 2), boxes, 0),
        b.select(shown, scores, 0),
        b.select(shown, b.select(used, labels, -1), 0),
    ]
    amounts: list[tuple[Size, Size]] = [(0, 0), (0, total - count), (0, 0)]
    return [*(b.pad(x, amounts[: x.rank]) for x in columns), found]


@converts("CropAndResize")
def ConvertCropAndResizeOperator(
    b: Builder, node: Node, images: Array, boxes: Array, owners: Array, size: Array
) -> Array:
    require(node.attr("method") in ("bilinear", "nearest"), "the method must be bilinear or nearest")
    op = CropAndResize(node.attr("method") == "nearest", node.attr("extrapolation_value"))
    return b.emit(op, b.cast(images, float32), boxes, owners, size)


@converts("TFLite_Detection_PostProcess")
def ConvertDetectionPostProcessOperator(b: Builder, node: Node, *inputs: Array) -> Sequence[Array]:
    defaults = {"detections_per_class": 100, "use_regular_nms": False}
    values = {
        name: node.attr(name, defaults[name]) if name in defaults else node.attr(name)
        for name in DetectionPostProcess.fields
    }
    return b.apply(DetectionPostProcess(**values), [b.cast(x, float32) for x in inputs])
