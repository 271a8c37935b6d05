"""Recognising erfc, and with it the exact GELU, in the 60 operators that XLA expands it to."""

from __future__ import annotations

import numpy as np

from toco_py.ir import dtypes
from toco_py.ir.model import Array, Operator
from toco_py.ops.builder import Builder
from toco_py.ops.elementwise import Abs, Add, Div, Exp, Less, Mul, Neg, Select, Sub
from toco_py.ops.math_functions import Erfc
from toco_py.passes.rewriter import Rules

rewrites = Rules()

MAX_ARRAYS = 128
PARTS = (Abs, Add, Div, Exp, Less, Mul, Neg, Select, Sub)
# Densely where the result is a normal float32, and a few far out.
PROBES = np.concatenate([np.linspace(-9, 9, 289), [-1e30, -30, 1e-20, 30, 1e30]]).astype(np.float32)
TOLERANCE = 2e-5  # relative; rounding x² alone costs 5e-6 at the far end


@rewrites(Select)
def recognise_erfc(b: Builder, op: Select, is_near: Array, near: Array, far: Array) -> Array | None:
    """select(|x| < 1, ...) of smooth functions of x alone is compared with erfc, so that any expansion is found."""
    test = is_near.made_by(Less)
    magnitude = test.inputs[0].made_by(Abs) if test and test.inputs[1].splat == 1 else None
    if magnitude is None or near.dtype != dtypes.float32 or not far.made_by(Select):
        return None
    (x,) = magnitude.inputs
    values: dict[Array, np.ndarray] = {x: PROBES}
    with np.errstate(all="ignore"):
        if not all(_evaluate(y, values, 0) for y in (is_near, near, far)) or near.shape != x.shape:
            return None
        result = np.where(values[is_near], values[near], values[far])
    return b.emit(Erfc(), x) if np.allclose(result, Erfc().evaluate(PROBES), TOLERANCE, 1e-37) else None


def _evaluate(y: Array, values: dict[Array, np.ndarray], depth: int) -> bool:
    """Adds y's value to `values`, if it follows from those and from scalar constants."""
    if y in values:
        return True
    if y.constant and y.rank == 0:
        values[y] = y.value
        return True
    producer: Operator | None = y.made_by(PARTS)
    if producer is None or max(len(values), depth) > MAX_ARRAYS:
        return False
    if not all(_evaluate(x, values, depth + 1) for x in producer.inputs):
        return False
    values[y] = np.asarray(producer.op.evaluate(*[values[x] for x in producer.inputs]))
    return True
