"""Reading the padded result of LiteRT's suppression, instead of the rows that are cut from it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from toco_py.ir.model import Array
from toco_py.ir.op import Op
from toco_py.ops import (
    shapes,
    slicing,
)
from toco_py.ops.builder import Builder
from toco_py.passes.rewriter import Rules
from toco_py.targets.tflite.emit.detection import PaddedSuppression

lowerings = Rules()


def _padded_and_count(x: Array) -> Sequence[Array] | None:
    """If x is a result of `suppress_by_rank`: the vector it was cut from, and its length as a vector."""
    cut = x.made_by(slicing.Slice)
    length = cut.inputs[2].made_by(shapes.Reshape) if cut else None
    return cut.inputs[::2] if cut and length and length.inputs[0].made_by(PaddedSuppression) else None


@lowerings(shapes.Shape)
def read_count(b: Builder, op: Op, x: Array) -> Array | None:
    found = _padded_and_count(x)
    if found is None:
        return None
    found[1].known = np.array(x.shape, object)
    return found[1]


@lowerings(slicing.Concat)
def keep_padded(b: Builder, op: Op, first: Array, *others: Array) -> Array | None:
    """Detectors pad the results again. Never cutting them keeps shapes static, so the runtime plans memory once."""
    found = _padded_and_count(first)
    fill = others[0].made_by(shapes.BroadcastTo) if len(others) == 1 else None
    if found is None or fill is None or fill.inputs[0].rank:
        return None
    whole, count = found
    if not whole.is_static or op.infer(first, *others)[1] != whole.shape:
        return None
    return b.select(b.range(0, whole.static_size()) < count, whole, fill.inputs[0])
