"""What a short look at its producers says of a float array's values."""

from __future__ import annotations

import math

from toco_py.ir.model import Array
from toco_py.ops import activations, elementwise, reductions, shapes

Bounds = tuple[float, float]
UNBOUNDED = (-math.inf, math.inf)
MAX_STEPS = 8
_FIXED: dict[type, Bounds] = {
    **dict.fromkeys((activations.Sigmoid, activations.Softmax), (0, 1)),
    **dict.fromkeys((activations.Tanh, elementwise.Sin, elementwise.Cos), (-1, 1)),
    **dict.fromkeys((elementwise.Abs, elementwise.Square, elementwise.SquaredDifference), (0, math.inf)),
}
_KEEP_BOUNDS = (shapes.Reshaping, shapes.Transpose, reductions.Mean)


def bounds(x: Array, steps: int = MAX_STEPS) -> Bounds:
    """The least and the greatest value that x can have, NaN apart."""
    if x.splat is not None:
        return x.splat, x.splat
    if x.producer is None or not steps:
        return UNBOUNDED
    op, inputs = x.producer.op, x.producer.inputs
    clamp = op.clamp if isinstance(op, activations.Activated) else op
    if isinstance(clamp, activations.Clamp):
        return clamp.low, clamp.high
    if isinstance(op, _KEEP_BOUNDS):
        return bounds(inputs[0], steps - 1)
    if isinstance(op, elementwise.Neg | elementwise.Exp):
        low, high = bounds(inputs[0], steps - 1)
        return (-high, -low) if isinstance(op, elementwise.Neg) else (0, math.exp(high) if high < 88 else math.inf)
    if isinstance(op, elementwise.Add | elementwise.Sub | elementwise.Maximum | elementwise.Minimum):
        (low, high), (other_low, other_high) = (bounds(operand, steps - 1) for operand in inputs)
        if isinstance(op, elementwise.Add):
            return low + other_low, high + other_high
        if isinstance(op, elementwise.Sub):
            return low - other_high, high - other_low
        choose = max if isinstance(op, elementwise.Maximum) else min
        return choose(low, other_low), choose(high, other_high)
    if isinstance(op, elementwise.Mul) and inputs[0] is inputs[1]:
        return 0, math.inf
    return _FIXED.get(type(op), UNBOUNDED)
