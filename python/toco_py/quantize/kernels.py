"""What the quantiser needs to know of a target's integer kernels."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from toco_py.ir.model import Operator
from toco_py.ops.activations import Activated, Clamp
from toco_py.quantize.scales import QuantParams

FREE = "free"  # the kernel rescales, so its output may have any scale
SAME = "same"  # its data operands and its output share one scale and zero point


class IntegerKernels(NamedTuple):
    rule: Callable[[Operator], str | QuantParams | None]  # FREE, SAME, the output's fixed ones, or None for no kernel
    is_hybrid: Callable[[Operator], bool]  # whether a layer takes int8 weights with float data
    per_channel: Callable[[Operator, bool], bool]  # whether they may have a scale a channel, with float data or not
    widens_per_channel: bool  # whether a constant with a scale for each channel can be dequantised


def clamp_of(operator: Operator) -> Clamp | None:
    """The bounds that an operator applies, fused or not."""
    op = operator.op
    return op.clamp if type(op) is Activated else op if type(op) is Clamp else None
