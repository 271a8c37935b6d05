"""Rewrites around FakeQuant, and those that only an integer model wants."""

from __future__ import annotations

from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ir.op import Op
from toco_py.ops.activations import Clamp
from toco_py.ops.builder import Builder
from toco_py.ops.elementwise import Div, Neg, Square
from toco_py.ops.quantization import FakeQuant
from toco_py.ops.shapes import Reshaping, Transpose
from toco_py.ops.slicing import Slice
from toco_py.passes.rewriter import Rules
from toco_py.passes.rules.patterns import small_value

rewrites = Rules()

for_integers = Rules()
reorderings = Rules()  # under --reorder_across_fake_quant


@rewrites(Reshaping, Transpose, Slice)
def arrange_weights_before_rounding(b: Builder, op: Op, y: Array, *others: Array) -> Array | None:
    rounding = y.made_by(FakeQuant)
    return (
        b.emit(rounding.op, b.emit(op, rounding.inputs[0], *others))
        if rounding and rounding.inputs[0].constant
        else None
    )


@for_integers(Neg, Square, Div)
def as_product(b: Builder, op: Op, x: Array, divisor: Array | None = None) -> Array | None:
    """Multiplication has an integer kernel."""
    if x.dtype != dtypes.float32:
        return None
    if divisor is None:
        return x * -1 if isinstance(op, Neg) else x * x
    value = small_value(divisor)
    return x * (1 / divisor) if value is not None and abs(value).min() > 1e-6 else None


@reorderings(Clamp)
def activation_before_rounding(b: Builder, op: Clamp, y: Array) -> Array | None:
    """So that it fuses into the layer before. A bound that is not a quantised value moves by up to half a step."""
    rounding = y.exclusive_producer(FakeQuant)
    return b.emit(rounding.op, b.emit(op, rounding.inputs[0])) if rounding else None
