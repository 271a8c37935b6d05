"""Bounds that a quantised tensor cannot pass anyway, since its stored values end there."""

from __future__ import annotations

import numpy as np

from toco_py.ir.model import Array
from toco_py.ir.op import Op
from toco_py.ops.activations import Clamp
from toco_py.ops.elementwise import Maximum, Minimum
from toco_py.passes.editor import RuleEditor
from toco_py.passes.rewriter import Rules

without_idle_bounds = Rules()


def _keeps_scale(x: Array, y: Array) -> bool:
    first, second = x.quantization, y.quantization
    if first is None or second is None or x.type != y.type:
        return False
    return bool(first.scale == second.scale and first.zero_point == second.zero_point)


@without_idle_bounds(Maximum, Minimum, commutative=True)
def drop_bound(e: RuleEditor, op: Op, x: Array, bound: Array) -> Array | None:
    if not (_keeps_scale(x, e.outputs[0]) and bound.constant):
        return None
    limits = np.iinfo(x.dtype)
    return x if bound.splat == (limits.min if isinstance(op, Maximum) else limits.max) else None


@without_idle_bounds(Clamp)
def drop_clamp(e: RuleEditor, op: Clamp, x: Array) -> Array | None:
    if x.quantization is None or not _keeps_scale(x, e.outputs[0]):
        return None
    limits = np.iinfo(x.dtype)
    return (
        x if x.quantization.stored(np.array([op.low, op.high]), x.dtype).tolist() == [limits.min, limits.max] else None
    )
