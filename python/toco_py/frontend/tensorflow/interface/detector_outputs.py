"""Finds the detections of a model whose outputs come from a later stage, such as Mask R-CNN's mask head."""

from __future__ import annotations

from collections.abc import Sequence

from toco_py.frontend.tensorflow.files.weight_scanner import DT_FLOAT
from toco_py.frontend.tensorflow.graph.node import Node, Tensor
from toco_py.frontend.tensorflow.graph.ordering import ancestors
from toco_py.frontend.tensorflow.graph.source import Source

CROP = "CropAndResize"
SHAPE_OPS = frozenset(["Shape", "ShapeN", "Size", "Rank"])
_SLICES = frozenset(["Slice", "StridedSlice"])


def hidden_detections(source: Source, outputs: Sequence[Tensor]) -> list[Tensor]:
    """The boxes that the last NMS kept, if the outputs hold only what was computed from crops of them."""
    if CROP not in source.operators:
        return []
    nodes, needed = source.nodes, ancestors(source.nodes, [name for name, _ in outputs], ())
    suppressions = [node for node in needed if "NonMaxSuppression" in node.op]
    earlier = {node.name for node in ancestors(nodes, [x for each in suppressions for x, _ in each.inputs], ())}
    last = [node.name for node in suppressions if node.name not in earlier]
    kept = source.descendants(last or [node.name for node in suppressions[-1:]], {CROP, *SHAPE_OPS})
    crops = [node for node in needed if node.op == CROP and node.name in kept]
    boxes = list(dict.fromkeys(tensor for crop in crops for tensor in crop.inputs[1:2]))
    shown = kept - source.descendants([crop.name for crop in crops])
    if any(name in shown or nodes[name].op == CROP for name, _ in outputs):
        return []
    before_crops = ancestors(nodes, [name for name, _ in boxes], ())
    tables = [(node.name, 0) for node in before_crops if node.name in shown and _is_table(source, node)]
    return tables[-1:] or boxes


def _is_table(source: Source, node: Node) -> bool:
    """Floats that are only read in slices: the boxes, beside classes and scores that nothing else reads."""
    readers = {reader.op for reader, _ in source.readers.get((node.name, 0), ())} - SHAPE_OPS
    return bool(readers) and readers <= _SLICES and node.output_types()[:1] == [DT_FLOAT]
