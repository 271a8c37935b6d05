"""The accelerator's ATAN2 is wrong for two zeros."""

from __future__ import annotations

from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.elementwise import Atan2
from toco_py.passes.legalize import once
from toco_py.passes.rewriter import Rules

lowerings = Rules()


@lowerings(Atan2)
@once
def move_off_the_origin(b: Builder, op: Atan2, y: Array, x: Array) -> Array | None:
    """1 / x is an infinity with the sign of that zero, which gives the same angle."""
    if x.dtype != dtypes.float32 or any(z.constant and z.value.all() for z in (x, y)):
        return None
    return b.emit(op, y, b.select(b.equal(x, 0) & b.equal(y, 0), 1 / x, x))
