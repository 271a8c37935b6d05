"""Gathers, slices and pads that the accelerator gets wrong, in spellings that it gets right or leaves to the CPU."""

from __future__ import annotations

import numpy as np

from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.targets.tflite.builtin import Builtin
from toco_py.targets.tflite.subgraph import Subgraph
from toco_py.targets.tflite.views import drop_unit_axes, like, with_unit_axes
from toco_py.targets.tflite.workarounds.gpu.layout import (
    CPU_RANK,
    MAX_RANK,
    is_int16,
)
from toco_py.targets.tflite.workarounds.gpu.step import Step, Workarounds

works_around = Workarounds()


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
    is_invalid |= (x.dtype.kind != "f" and not x.quantization) or is_int16(x)
    pads_batch = amounts.value[0].any() and (x.shape[0] == 1 or type(x.shape[0]) is not int)
    if is_invalid or pads_batch or x.rank == 3:
        count = (CPU_RANK if is_invalid or x.rank == MAX_RANK else MAX_RANK) - x.rank
        step.inputs[1] = step.w.ints([*[[0, 0]] * count, *amounts.value])
        step.add_unit_axes(count)


@works_around("GATHER")
def gather_in_batches(step: Step) -> None:
    """The GPU ignores `batch_dims`; it only takes a vector of indices."""
    if step.options.get("batch_dims") and step.inputs[1].rank == 1:
        count = step.leave_to_cpu((0, 1))
        step.options.update({key: step.builtin.int_option(key) + count for key in ("axis", "batch_dims")})
