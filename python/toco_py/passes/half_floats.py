"""Computes float16 and bfloat16 in float32 throughout, so that the quantiser finds the layers."""

from __future__ import annotations

from collections.abc import Sequence

from toco_py.ir import dtypes
from toco_py.ir.model import Array, Model
from toco_py.ir.op import Op
from toco_py.ops.builder import Builder
from toco_py.ops.elementwise import Cast
from toco_py.ops.shapes import Bitcast
from toco_py.passes.rewriter import Rules, rewrite
from toco_py.passes.simplify import simplify
from toco_py.passes.type_lowerings import in_float32

widenings = Rules()


def _is_half(x: Array) -> bool:
    return dtypes.is_float(x.dtype) and x.dtype.itemsize == 2


def widen_half_floats(model: Model) -> Model:
    """Inputs, outputs, variables and loop variables keep their types."""
    outputs = (y for signature in model for operator in signature.graph.walk() for y in operator.outputs)
    return simplify(rewrite(model, widenings)) if any(map(_is_half, outputs)) else model


@widenings(Cast)
def skip_rounding(b: Builder, op: Cast, x: Array) -> Array | None:
    narrowing = x.made_by(Cast) if _is_half(x) else None
    return b.cast(b.cast(narrowing.inputs[0], dtypes.float32), op.dtype) if narrowing else None


@widenings(Op)
def widen(b: Builder, op: Op, *inputs: Array) -> Sequence[Array] | None:
    data = inputs[op.data]

    is_wanted = op.pure and data and _is_half(data[0]) and not isinstance(op, Cast | Bitcast)
    return in_float32(b, op, *inputs) if is_wanted else None
