"""Work that the scale and the limits of a quantised tensor do by themselves, on a microcontroller."""

from __future__ import annotations

import numpy as np

from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ir.op import Op
from toco_py.ops.activations import Clamp
from toco_py.ops.elementwise import Cast, Maximum, Minimum
from toco_py.ops.quantization import Requantize
from toco_py.passes.editor import RuleEditor
from toco_py.passes.rewriter import Rules

shortcuts = Rules()


def _keeps_scale(x: Array, y: Array) -> bool:
    first, second = x.quantization, y.quantization
    if first is None or second is None or x.type != y.type:
        return False
    return bool(first.scale == second.scale and first.zero_point == second.zero_point)


@shortcuts(Maximum, Minimum, commutative=True)
def drop_bound(e: RuleEditor, op: Op, x: Array, bound: Array) -> Array | None:
    if not (_keeps_scale(x, e.outputs[0]) and bound.constant):
        return None
    limits = np.iinfo(x.dtype)
    return x if bound.splat == (limits.min if isinstance(op, Maximum) else limits.max) else None


@shortcuts(Clamp)
def drop_clamp(e: RuleEditor, op: Clamp, x: Array) -> Array | None:
    if x.quantization is None or not _keeps_scale(x, e.outputs[0]):
        return None
    limits = np.iinfo(x.dtype)
    return (
        x if x.quantization.stored(np.array([op.low, op.high]), x.dtype).tolist() == [limits.min, limits.max] else None
    )


@shortcuts(Cast)
def requantize_pixels(e: RuleEditor, op: Cast, x: Array) -> Array | None:
    """A file pass gives plain bytes a scale of 1."""
    (y,) = e.outputs
    is_from_bytes = x.dtype == dtypes.uint8 and y.dtype == dtypes.int8 and y.quantization is not None
    return e.emit(Requantize(), x, like=y) if is_from_bytes else None
