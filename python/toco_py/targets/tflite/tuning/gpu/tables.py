"""Tables in float16, which the GPU gathers as they are. These rules apply after quantising."""

from __future__ import annotations

from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ir.op import Op
from toco_py.ops.elementwise import Cast
from toco_py.ops.indexing import Gather
from toco_py.ops.quantization import Requantize
from toco_py.passes.editor import RuleEditor
from toco_py.passes.rewriter import Rules

late = Rules()


@late(Gather)
def keep_float16_table(e: RuleEditor, op: Op, x: Array, indices: Array) -> Array | None:
    """Goes ahead of the CPU's rule, which would gather its bits."""
    return e.emit(op, x, indices, like=e.outputs[0]) if x.dtype == dtypes.float16 else None


@late(Requantize)
def widen_by_casting(e: RuleEditor, op: Op, x: Array) -> Array | None:
    """The GPU dequantises float16 only if it is a constant."""
    return e.emit(Cast(dtypes.float32), x, like=e.outputs[0]) if x.dtype == dtypes.float16 and not x.constant else None
