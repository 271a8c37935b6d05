"""Crops of several images that are concatenated, as one crop.

Each may have all the boxes, so on its own it would be padded to all of them. Together they have no more than that.
"""

from __future__ import annotations

from toco_py.decompositions.crop_and_resize import crop_from_each
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.image import CropAndResize
from toco_py.ops.slicing import Concat
from toco_py.passes.rewriter import Rules

rewrites = Rules()


@rewrites(Concat)
def crop_together(b: Builder, op: Concat, *parts: Array) -> Array | None:
    crops = [crop for part in parts if not part.is_static and (crop := part.exclusive_producer(CropAndResize))]
    if op.axis != 0 or len(crops) != len(parts):
        return None
    first = crops[0]
    for crop, part in zip(crops, parts):
        images, _, _, size = crop.inputs
        if crop.op != first.op or part.shape[1:] != parts[0].shape[1:] or not (images.is_static and size.constant):
            return None
    return crop_from_each(b, first.op, [crop.inputs[:3] for crop in crops], first.inputs[3])
