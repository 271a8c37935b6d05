"""Arithmetic and searches that the accelerator gets wrong, in spellings that it gets right or leaves to the CPU."""

from __future__ import annotations

import numpy as np

from toco_py.analysis.bounds import value_bounds
from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ops.state import AssignVariable, ReadVariable
from toco_py.targets.tflite.builtin import Builtin
from toco_py.targets.tflite.views import drop_unit_axes, like, with_unit_axes
from toco_py.targets.tflite.workarounds.gpu.layout import (
    COMMUTATIVE,
    CPU_RANK,
    MAX_SEARCHED_IN_ORDER,
    ORDERED,
    bhwc,
    broadcasts_constant,
    has_padding_channels,
    is_constant,
    is_int16,
    padded,
)
from toco_py.targets.tflite.workarounds.gpu.step import Step, Workarounds

works_around = Workarounds()


@works_around("POW")
def power_of_negative_base(step: Step) -> None:
    """The GPU computes exp(y * log(x)), which is NaN for a negative base and for 0 to the power of 0."""
    x, y = step.inputs
    if value_bounds(x)[0] > 0 or (y.constant and (y.value != np.floor(y.value)).all()):
        if is_constant(x):  # it would be taken for the exponent
            step.compute_operand(0)
        return
    w, result = step.w, step.outputs[0]
    if x.shape != y.shape:  # the CPU cannot broadcast a power above rank 4
        if result.is_static:
            shape = w.ints(result.static_shape)
        else:
            shapes = [w.shape(operand, operand.rank) for operand in step.inputs]
            shape = w.add(Builtin("BROADCAST_ARGS", shapes), Array(dtypes.int32, (result.rank,)))
        for at, operand in enumerate(step.inputs):
            if operand.shape != result.shape:
                step.inputs[at] = w.add(Builtin("BROADCAST_TO", [operand, shape]), like(operand, result.shape))
    step.leave_to_cpu((0, 1))


@works_around("ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM", "ABS", "SUM")
def arithmetic_in_int16(step: Step) -> None:
    """The GPU ignores the scales of 16-bit tensors."""
    if not is_int16(step.outputs[0]):
        return
    if step.code == "SUM":
        step.inputs[1] = step.w.ints(step.inputs[1].value + step.leave_to_cpu())
        return
    rank = step.outputs[0].rank
    step.inputs = [with_unit_axes(step.w, x, CPU_RANK - x.rank) for x in step.inputs]
    step.add_unit_axes(CPU_RANK - rank, ())


@works_around(*COMMUTATIVE, *ORDERED)
def quantized_operands_of_two_ranks(step: Step) -> None:
    """The GPU's own reshape of a quantised tensor is an invalid shader, and every output is then zero."""
    rank = step.outputs[0].rank
    if all(x.quantization and not x.constant for x in step.inputs):
        step.inputs = [with_unit_axes(step.w, x, rank - x.rank) if x.rank < rank else x for x in step.inputs]


@works_around(*COMMUTATIVE, *ORDERED)
def misread_constant(step: Step) -> None:
    """The GPU broadcasts two computed tensors correctly, but a constant only in some cases."""
    first, second = step.inputs
    if is_constant(first) == is_constant(second):
        return
    at = int(is_constant(second))
    if not broadcasts_constant(step.inputs[1 - at], step.inputs[at], at == 1 or step.code in COMMUTATIVE):
        step.compute_operand(at)


@works_around("SELECT_V2")
def condition_of_lower_rank(step: Step) -> None:
    """The condition is laid out by its own rank."""
    condition, rank = step.inputs[0], step.outputs[0].rank
    if bhwc(condition.shape) != bhwc(padded(condition, rank)):
        step.inputs[0] = with_unit_axes(step.w, condition, rank - condition.rank)


@works_around("CUMSUM")
def cumulative_sum(step: Step) -> None:
    """The GPU ignores `exclusive` and `reverse`, and is wrong along the first axis."""
    axis = step.inputs[1].value.item()
    if step.options["exclusive"] or step.options["reverse"]:
        step.inputs[1] = step.w.ints(axis + step.leave_to_cpu())
    elif axis == 0:
        step.inputs[1] = step.w.ints(1)
        step.add_unit_axes(1)


@works_around("ARG_MAX")
def first_of_equals(step: Step) -> None:
    """The GPU is wrong for bools, and for ties along a long axis."""
    x, axis = step.inputs
    length = x.shape[axis.value.item()]
    if x.dtype == dtypes.bool_ or (type(length) is int and length > MAX_SEARCHED_IN_ORDER):
        step.inputs[1] = step.w.ints(step.inputs[1].value + step.leave_to_cpu())


@works_around("ARG_MAX", "REVERSE_V2")
def along_padded_channels(step: Step) -> None:
    """The padding channels take part, so the axis must not be the last."""
    w, (x, axis), result = step.w, step.inputs, step.outputs[0]
    if x.rank > 1 and axis.value.item() == x.rank - 1 and has_padding_channels(x):
        step.inputs[0] = with_unit_axes(w, x, 1, x.rank)
        step.outputs = [wide := like(result, (*result.shape, 1))]
        step.epilogue.append(lambda: drop_unit_axes(w, wide, result, result.rank))


@works_around("TOPK_V2")
def top_k(step: Step) -> None:
    """The GPU misses some of the largest elements."""
    step.leave_to_cpu()


@works_around("LEAKY_RELU")
def steep_or_negative_slope(step: Step) -> None:
    """The GPU is only right for a slope from 0 to 1. SELU has a larger one."""
    if not (isinstance(alpha := step.options["alpha"], float) and 0 <= alpha <= 1):
        step.leave_to_cpu()


@works_around("CAST")
def narrowing_cast(step: Step) -> None:
    """The GPU saturates where an integer should wrap, and does not round to float16."""
    source, target = step.inputs[0].dtype, step.outputs[0].dtype
    wraps = dtypes.is_integer(source) and dtypes.is_integer(target) and not np.can_cast(source, target)
    if wraps and not step.inputs[0].quantization:
        low, high = value_bounds(step.inputs[0])
        wraps = low < np.iinfo(target).min or high > np.iinfo(target).max
    if wraps or target == dtypes.float16:
        step.leave_to_cpu()


@works_around("BITCAST")
def bits_of_floats(step: Step) -> None:
    """In float16, they are not the bits that the graph means."""
    origin = step.builtin.origin
    is_state = origin is None or isinstance(origin.op, ReadVariable | AssignVariable)  # whose rank may be a stand-in
    if not is_state and (dtypes.is_float(step.inputs[0].dtype) or dtypes.is_float(step.outputs[0].dtype)):
        step.leave_to_cpu()
