"""Single operators that the accelerator gets wrong, and a spelling of each that it gets right or leaves to the CPU."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from toco_py.analysis.bounds import value_bounds
from toco_py.ir import dtypes
from toco_py.ir.constants import Constant
from toco_py.ir.model import Array
from toco_py.ops.quantization import Requantize
from toco_py.ops.state import AssignVariable, ReadVariable
from toco_py.targets.tflite.builtin import Builtin
from toco_py.targets.tflite.subgraph import Subgraph
from toco_py.targets.tflite.views import drop_unit_axes, like, with_unit_axes
from toco_py.targets.tflite.workarounds.gpu.layout import (
    MAX_RANK,
    MAX_SEARCHED_IN_ORDER,
    bhwc,
    broadcasts_constant,
    has_padding_channels,
    is_constant,
    padded,
)

CPU_RANK = MAX_RANK + 1
COMMUTATIVE = ("ADD", "MUL", "MAXIMUM", "MINIMUM", "EQUAL", "NOT_EQUAL", "LOGICAL_AND", "LOGICAL_OR")
ORDERED = ("SUB", "DIV", "FLOOR_DIV", "FLOOR_MOD", "POW", "ATAN2", "SQUARED_DIFFERENCE", "LESS", "LESS_EQUAL")


class Step:
    """A copy of one operator, which a workaround changes after adding whatever must come before it."""

    def __init__(self, w: Subgraph, builtin: Builtin) -> None:
        self.w, self.builtin, self.code = w, builtin.replace(), builtin.code
        self.options = self.builtin.options
        self.inputs = builtin.operands  # only the last is ever omitted
        self.outputs = list(builtin.outputs)
        self.epilogue: list[Callable[[], object]] = []  # these add what comes after it

    def add_unit_axes(self, count: int, operands: Sequence[int] = (0,)) -> None:
        """Compute with `count` more leading axes."""
        for at in operands:
            self.inputs[at] = with_unit_axes(self.w, self.inputs[at], count)
        results, self.outputs = self.outputs, [like(y, (*[1] * count, *y.shape)) for y in self.outputs]
        self.epilogue += [functools.partial(drop_unit_axes, self.w, *pair) for pair in zip(self.outputs, results)]

    def leave_to_cpu(self, operands: Sequence[int] = (0,)) -> int:
        """Returns the number of axes that this adds."""
        count = CPU_RANK - self.inputs[0].rank
        self.add_unit_axes(count, operands)
        return count

    def compute_operand(self, at: int) -> None:
        """Pass an operand through a RESHAPE, so that it is a tensor of its own and no constant."""
        self.inputs[at] = self.w.copy(self.inputs[at])

    def finish(self) -> None:
        self.builtin.inputs = [*self.inputs, *self.builtin.inputs[len(self.inputs) :]]
        self.w.append(self.builtin, self.outputs)
        for add in reversed(self.epilogue):
            add()


Workaround = Callable[[Step], None]
_WORKAROUNDS: dict[str, list[Workaround]] = {}


def works_around(*codes: str) -> Callable[[Workaround], Workaround]:
    def register(workaround: Workaround) -> Workaround:
        for code in codes:
            _WORKAROUNDS.setdefault(code, []).append(workaround)
        return workaround

    return register


def respell_operators(subgraph: Subgraph) -> Subgraph:
    w = subgraph.emptied()
    for builtin in w.following(subgraph):
        if builtin.code not in _WORKAROUNDS:
            w.keep(builtin)
            continue
        step = Step(w, builtin)
        for workaround in _WORKAROUNDS[builtin.code]:
            if all(_fits_accelerator(x) for x in (*step.inputs, *step.outputs)):
                workaround(step)
        step.finish()
    return w


def _fits_accelerator(x: Array) -> bool:
    return x.rank <= MAX_RANK and 0 not in x.shape and x.dtype not in (dtypes.int64, dtypes.float64, dtypes.string)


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


def _is_int16(x: Array) -> bool:
    return x.dtype == dtypes.int16 and x.quantization is not None


@works_around("ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM", "ABS", "SUM")
def arithmetic_in_int16(step: Step) -> None:
    """The GPU ignores the scales of 16-bit tensors."""
    if not _is_int16(step.outputs[0]):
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


@works_around("BATCH_MATMUL", "FULLY_CONNECTED", "SELECT_V2")
def repeated_operand(step: Step) -> None:
    """One tensor as two operands aborts the process."""
    for at, x in enumerate(step.inputs):
        if not x.constant and x in step.inputs[:at]:
            step.compute_operand(at)


def _is_unreadable(x: Array) -> bool:
    """A constant of such a type crashes the process."""
    is_bytes = x.dtype in (dtypes.int8, dtypes.uint8)
    return x.is_constant and x.dtype.kind in "iu" and x.dtype != dtypes.int32 and not (is_bytes and x.quantization)


@works_around("CONCATENATION", "SELECT_V2")
def constant_of_narrow_integers(step: Step) -> None:
    for at, x in enumerate(step.inputs):
        if _is_unreadable(x):
            step.compute_operand(at)


@works_around("GATHER")
def table_of_narrow_integers(step: Step) -> None:
    """The GPU takes only a vector of indices, so they become a matrix of one row."""
    w, (table, indices), result = step.w, step.inputs, step.outputs[0]
    if _is_unreadable(table) and indices.rank == 1 and not step.options.get("batch_dims"):
        axis = step.builtin.int_option("axis")
        step.inputs[1] = with_unit_axes(w, indices, 1)
        step.outputs = [wide := like(result, (*result.shape[:axis], 1, *result.shape[axis:]))]
        step.epilogue.append(lambda: drop_unit_axes(w, wide, result, axis))


@works_around("CONV_2D")
def strided_pointwise_with_int8_weights(step: Step) -> None:
    """The GPU runs it as a dense layer, without the strides. A pool of 1 x 1 picks the pixels first."""
    x, weights, _ = step.inputs
    strides = {key: step.builtin.int_option(key) for key in ("stride_h", "stride_w")}
    if weights.dtype == dtypes.int8 and weights.shape[1:3] == (1, 1) and max(strides.values()) > 1:
        pool = Builtin("MAX_POOL_2D", [x], "Pool2DOptions", filter_height=1, filter_width=1, padding=1, **strides)
        step.inputs[0] = step.w.add(pool, like(x, (*step.outputs[0].shape[:3], x.shape[3])))
        step.options.update(stride_h=1, stride_w=1)


@works_around("DEPTHWISE_CONV_2D")
def pointwise_with_multiplier(step: Step) -> None:
    """The GPU takes a window of 1 x 1 for a product, even if it multiplies the channels. They are repeated first."""
    x, weights, _ = step.inputs
    multiplier, channels = step.builtin.int_option("depth_multiplier"), weights.shape[3]
    if weights.shape[1:3] == (1, 1) and multiplier > 1 and type(channels) is int:
        repeat = Builtin("GATHER", [x, step.w.ints(np.arange(channels) // multiplier)], "GatherOptions", axis=3)
        step.inputs[0] = step.w.add(repeat, like(x, (*x.shape[:3], channels)))
        step.options["depth_multiplier"] = 1


@works_around("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
def computed_weights_or_bias(step: Step) -> None:
    """A layer whose weights and bias are both computed is left to the CPU; one that has a constant too is at risk."""
    if len(step.inputs) < 3 or step.outputs[0].dtype != dtypes.float32:
        return
    x, weights, bias = step.inputs
    is_plain_convolution = step.code != "FULLY_CONNECTED" and weights.shape[3] == x.shape[3]
    widening = weights.made_by(Requantize)  # int8 weights, unlike float16 ones, are widened on each run
    are_weights_fixed = is_constant(weights) and not (widening and widening.inputs[0].quantization)
    if are_weights_fixed and not is_constant(bias):  # crashes the process
        result, total = step.outputs[0], like(step.outputs[0], step.outputs[0].shape)
        step.inputs[2] = Array(bias.dtype, bias.shape, Constant(np.zeros(bias.static_shape, bias.dtype)))
        activation = step.options.pop("fused_activation_function", 0)
        addition = Builtin("ADD", [total, bias], "AddOptions", fused_activation_function=activation)
        step.outputs = [total]
        step.epilogue.append(lambda: step.w.add(addition, result))
    elif bias.constant and not are_weights_fixed and not is_plain_convolution:  # wrong, or a crash
        step.compute_operand(2)


@works_around("FULLY_CONNECTED", "SOFTMAX")
def vector_operand(step: Step) -> None:
    """A vector is a batch of scalars to the GPU, and these work along the channels."""
    if step.inputs[0].rank == 1:
        step.add_unit_axes(1)


@works_around("DYNAMIC_UPDATE_SLICE")
def update_below_rank_4(step: Step) -> None:
    """Below rank 4, the update lands in the wrong place. One with a constant start is left to the CPU."""
    count = MAX_RANK - step.inputs[0].rank
    if count and not step.inputs[2].constant:
        step.inputs[2] = padded_start(step.w, step.inputs[2], MAX_RANK)
        step.add_unit_axes(count, (0, 1))


@works_around("SLICE")
def computed_start(step: Step) -> None:
    """The GPU reads the start once, before it is computed. A computed size keeps the model from compiling."""
    _, start, size = step.inputs
    if size.constant and not start.constant:
        step.inputs[1] = padded_start(step.w, start, CPU_RANK)
        step.inputs[2] = step.w.ints([*[1] * step.leave_to_cpu(), *size.value])


def padded_start(w: Subgraph, start: Array, rank: int) -> Array:
    """The start of a block, in a tensor that was given leading axes."""
    zeros = w.ints([0] * (rank - start.static_size()))
    return w.add(Builtin("CONCATENATION", [zeros, start], "ConcatenationOptions"), like(start, (rank,)))


@works_around("PAD", "PADV2", "MIRROR_PAD")
def pad(step: Step) -> None:
    """In rank 3, the amounts go to the wrong axes, and a batch of one is repeated instead of padded.

    The shader for plain integers, or for a value that is not finite, is invalid, and every output is then zero.
    """
    x, amounts, *value = step.inputs
    if not amounts.constant:
        return
    is_invalid = any(c.constant and not np.isfinite(c.value).all() for c in value)
    is_invalid |= (x.dtype.kind != "f" and not x.quantization) or _is_int16(x)
    pads_batch = amounts.value[0].any() and (x.shape[0] == 1 or type(x.shape[0]) is not int)
    if is_invalid or pads_batch or x.rank == 3:
        count = (CPU_RANK if is_invalid or x.rank == MAX_RANK else MAX_RANK) - x.rank
        step.inputs[1] = step.w.ints([*[[0, 0]] * count, *amounts.value])
        step.add_unit_axes(count)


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


@works_around("GATHER")
def gather_in_batches(step: Step) -> None:
    """The GPU ignores `batch_dims`; it only takes a vector of indices."""
    if step.options.get("batch_dims") and step.inputs[1].rank == 1:
        count = step.leave_to_cpu((0, 1))
        step.options.update({key: step.builtin.int_option(key) + count for key in ("axis", "batch_dims")})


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
