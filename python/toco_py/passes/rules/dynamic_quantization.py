"""Products whose data the graph rounds to int8 on each call, as after Keras's `quantize("int8")`.

    round(x * s) @ w / (s * scales)  ->  x @ w / scales,  where s = 127 / (max |x| + epsilon)

LiteRT's kernels for int8 weights round their data in this way themselves.
"""

from __future__ import annotations

from collections.abc import Sequence

from toco_py.ir import dtypes
from toco_py.ir.model import Array, Operator
from toco_py.ops.activations import Clamp
from toco_py.ops.builder import Builder
from toco_py.ops.elementwise import Abs, Add, Cast, Div, Maximum, Minimum, Mul, Round
from toco_py.ops.linear import Dense, MatMul
from toco_py.ops.reductions import Max
from toco_py.ops.shapes import Reshaping, Transpose
from toco_py.passes.rewriter import Rules
from toco_py.passes.rules.patterns import with_constant

MAX_LEVEL = 127

rewrites = Rules()


def _before_moves(x: Array) -> tuple[Array, list[Operator]]:
    """What x is a cast or a rearrangement of, and the rearrangements in order."""
    moves: list[Operator] = []
    while step := x.made_by((Cast, Reshaping, Transpose)):
        x, moves = step.inputs[0], moves if step.of(Cast) else [step, *moves]
    return x, moves


def _moved(b: Builder, x: Array, moves: Sequence[Operator]) -> Array:
    for move in moves:
        x = b.emit(move.op, x, *move.inputs[1:])
    return x


def _before_rounding(levels: Array, factor: Array) -> Array | None:
    """The x of clip(round(x * factor)), if the factor takes the largest of x to 127."""
    while clip := levels.made_by((Minimum, Maximum, Clamp)):
        bounds = [clip.op.low, clip.op.high] if isinstance(clip.op, Clamp) else [clip.inputs[1].splat or 0]
        if min(map(abs, bounds)) < MAX_LEVEL:
            return None
        levels = clip.inputs[0]
    rounding, ratio = levels.made_by(Round), factor.made_by(Div)
    product = rounding.inputs[0].made_by(Mul) if rounding else None
    if not product or not ratio or product.inputs[1] is not factor or ratio.inputs[0].splat != MAX_LEVEL:
        return None
    padded = with_constant(ratio.inputs[1], Add)
    largest = padded[0].made_by(Max) if padded else None
    sizes = largest.inputs[0].made_by(Abs) if largest else None
    return product.inputs[0] if sizes and sizes.inputs[0] is product.inputs[0] else None


@rewrites(Div)
def without_rounding(b: Builder, op: Div, y: Array, divisor: Array) -> Array | None:
    factor, scales = with_constant(divisor, Mul) or (divisor, None)
    result, after = _before_moves(y)
    product = result.made_by((MatMul, Dense))
    if y.dtype != dtypes.float32 or not product or (product.of(Dense) and product.inputs[2].splat != 0):
        return None
    at = int(product.inputs[0].is_constant)
    (levels, before), weights = _before_moves(product.inputs[at]), product.inputs[1 - at]
    x = _before_rounding(levels, _before_moves(factor)[0]) if weights.constant else None
    if x is None:
        return None
    operands = [b.cast(each, dtypes.float32) if each.constant else _moved(b, x, before) for each in product.inputs]
    y = _moved(b, b.emit(product.op, *operands), after)
    return y if scales is None else y * (1 / scales)
