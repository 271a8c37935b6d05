"""Rewrites across the rounding of quantisation-aware training, for `--reorder_across_fake_quant`."""

from __future__ import annotations

from toco_py.ir.model import Array
from toco_py.ops.activations import Clamp
from toco_py.ops.builder import Builder
from toco_py.ops.quantization import RoundToGrid
from toco_py.passes.driver import Rules

reorderings = Rules()


@reorderings(Clamp)
def activation_before_rounding(b: Builder, op: Clamp, y: Array) -> Array | None:
    """So that it fuses into the layer before. A bound that is not on the grid moves by up to half a step."""
    rounding = y.exclusive_producer(RoundToGrid)
    return b.emit(rounding.op, b.emit(op, rounding.inputs[0])) if rounding else None
