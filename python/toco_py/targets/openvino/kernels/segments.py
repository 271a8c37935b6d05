"""Reductions by segment."""

from __future__ import annotations

import numpy as np

from toco_py.ir import dtypes
from toco_py.ir.model import Array, Type
from toco_py.ir.op import Op
from toco_py.ops import segments
from toco_py.ops.builder import Builder
from toco_py.targets.openvino.table import NUMBERS, Layer, emits, lowers

REDUCTIONS = {segments.SegmentProd: "prod", segments.SegmentMax: "max", segments.SegmentMin: "min"}


class ScatterRows(Op):
    """The data, into whose rows the updates are combined at [n, 1] places."""

    reduction: str
    data = slice(0, 3, 2)
    foldable = False

    def infer(self, x: Array, places: Array, updates: Array) -> Type:
        return x.type

    def evaluate(self, x: np.ndarray, places: np.ndarray, updates: np.ndarray) -> np.ndarray:
        result = x.copy()
        combine = {"prod": np.multiply, "max": np.maximum, "min": np.minimum}[self.reduction]
        combine.at(result, places[..., 0], updates)
        return result


@lowers(*REDUCTIONS)
def scatter_over_identity(b: Builder, op: segments.SegmentReduce, x: Array, ids: Array, count: Array) -> Array:
    identity = op.identity(dtypes.int32 if x.dtype == dtypes.int64 else x.dtype)  # as the runtime holds it
    start = b.full([count + 1, *b.dims(x)[1:]], identity, x.dtype)
    return b.narrow(
        b.emit(ScatterRows(REDUCTIONS[type(op)]), start, segments.shifted_scatter_indices(b, ids), x), 0, 1, count
    )


emits(ScatterRows, dtypes=NUMBERS)(lambda w, op, *inputs: Layer("ScatterNDUpdate", 15, inputs, reduction=op.reduction))
