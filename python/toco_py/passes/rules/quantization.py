"""Rewrites around FakeQuant, and those that only an integer model wants."""

from __future__ import annotations

from toco_py.decompositions import decompose
from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ir.op import Op, Replacement
from toco_py.ops.activations import Clamp
from toco_py.ops.builder import Builder
from toco_py.ops.elementwise import Binary, Div, Equal, Neg, Select, Square
from toco_py.ops.linear import Conv, ConvTranspose
from toco_py.ops.quantization import FakeQuant
from toco_py.ops.shapes import Reshaping, Transpose
from toco_py.ops.slicing import Slice
from toco_py.passes.rank_lowerings import in_lower_rank
from toco_py.passes.rewriter import Rules
from toco_py.passes.rules.patterns import small_value

rewrites = Rules()

for_integers = Rules()
without_float = Rules()  # where float is forbidden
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


@without_float(Binary, Conv, ConvTranspose)
def in_four_dimensions(b: Builder, op: Op, *inputs: Array) -> Replacement | None:
    """Integer kernels take no more."""
    if inputs[0].dtype != dtypes.float32 or max(x.rank for x in inputs) <= 4:
        return None
    return in_lower_rank(4)(b, op, *inputs) if isinstance(op, Binary) else decompose(b, op, *inputs)


@without_float(Select)
def never_divide_by_zero(b: Builder, op: Select, is_zero: Array, instead: Array, quotient: Array) -> Array | None:
    """The infinity that is selected away would leave the quotient without a range."""
    test, division = is_zero.made_by(Equal), quotient.made_by(Div)
    if not test or not division or test.inputs[1].splat != 0 or test.inputs[0] is not division.inputs[1]:
        return None
    x, y = division.inputs
    return b.select(is_zero, instead, x / b.select(is_zero, 1, y))


@reorderings(Clamp)
def activation_before_rounding(b: Builder, op: Clamp, y: Array) -> Array | None:
    """So that it fuses into the layer before. A bound that is not a quantised value moves by up to half a step."""
    rounding = y.exclusive_producer(FakeQuant)
    return b.emit(rounding.op, b.emit(op, rounding.inputs[0])) if rounding else None
