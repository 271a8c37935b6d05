"""The order of multiplications in a layer normalisation."""

from __future__ import annotations

from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.elementwise import Mul, Rsqrt
from toco_py.passes.rewriter import Rules
from toco_py.passes.rules.patterns import with_constant

rewrites = Rules()


@rewrites(Mul, commutative=True)
def scale_after_normalising(b: Builder, op: Mul, x: Array, y: Array) -> Array | None:
    """x * (r * gamma)  ->  (x * r) * gamma, so that gamma meets the shift or the layer that follows."""
    pair = with_constant(y, Mul) if y.is_exclusive and not x.constant else None
    return x * pair[0] * pair[1] if pair and pair[0].made_by(Rsqrt) and y.shape == x.shape else None
