"""What the quantiser needs to know of a target's integer kernels."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from toco_py.ir.model import Array, Operator
from toco_py.ops.activations import Activated, Clamp
from toco_py.quantize.scales import QuantParams
from toco_py.quantize.schemes import Scheme

FREE = "free"  # the kernel rescales, so its output may have any scale
SAME = "same"  # its data operands and its output share one scale and zero point

Rule = str | QuantParams | None  # FREE, SAME, the output's fixed parameters, or None for no kernel
Sizes = Callable[[Array], float]  # a tensor's typical number of elements


class IntegerKernels(NamedTuple):
    """What a runtime has for quantised models, and how fast it is."""

    rule: Callable[[Operator], Rule]  # for the type that --inference_type asks for
    int16_rule: Callable[[Operator], Rule]
    # What an operator may use instead of the requested type. Where float is missing or forbidden, INT16 may stand in.
    fallbacks: frozenset[Scheme]
    is_hybrid: Callable[[Operator], bool]  # whether a layer takes integer weights with float data
    takes_int4: Callable[[Operator, bool], bool]  # whether a layer or a lookup does, with float data or not
    per_channel: Callable[[Operator, bool], bool]  # whether they may have a scale a channel, with float data or not
    widens_per_channel: bool  # whether a constant with a scale for each channel can be dequantised
    time: Callable[[Operator, Scheme, Sizes], float]  # an estimate, in nanoseconds
    conversion_time: float  # for each element, between the requested type and a fallback
    prefers_whole_gates: bool = False  # equalisation then takes a hard swish or a SiLU apart only if it must
    is_trial: bool = False  # float is forbidden only as an attempt, which should fail sooner than lose values


def clamp_of(operator: Operator) -> Clamp | None:
    """The bounds that an operator applies, fused or not."""
    op = operator.op
    return op.clamp if type(op) is Activated else op if type(op) is Clamp else None
