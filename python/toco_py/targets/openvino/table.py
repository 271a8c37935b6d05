"""The table of what OpenVINO runs. The files in kernels/ fill it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ir.op import Op
from toco_py.ops import activations, elementwise, image, reductions, segments
from toco_py.ops.builder import Builder
from toco_py.ops.elementwise import Elementwise
from toco_py.passes.profile import Emitters
from toco_py.passes.rewriter import Rules

emits: Emitters[Layer | None] = Emitters()
lowers = Rules()

# The ops whose kernels are given their first operand, and give their first result, with the channels on axis 1.
CHANNELS_FIRST: set[type[Op]] = set()

# The ops whose kernels do not give NaN where TensorFlow's do.
LOSING_NAN = (
    *(activations.Clamp, activations.Softmax, activations.LogSoftmax, elementwise.Maximum, elementwise.Minimum),
    *(reductions.Max, reductions.Min, segments.SegmentMax, segments.SegmentMin, image.ResizeBilinear),
)

# Narrower types saturate or round differently in arithmetic kernels, so they are widened.
FLOAT = frozenset([dtypes.float32])
INTEGERS = frozenset([dtypes.int32, dtypes.int64])
NUMBERS = FLOAT | INTEGERS
BOOL = frozenset([dtypes.bool_])
MOVABLE = NUMBERS | BOOL | {dtypes.int8, dtypes.int16, dtypes.uint8, dtypes.uint16, dtypes.uint32, dtypes.uint64}
MOVABLE |= {dtypes.float16, dtypes.float64}

MAX_ELEMENTWISE_RANK = 6  # past that, the results are wrong for some open shapes


class Layer:
    """What an `emits` function returns: one layer of the file. `opset` is the one that introduced its revision."""

    __slots__ = ("type", "opset", "inputs", "attributes", "children")

    def __init__(self, type: str, opset: int, inputs: Sequence[Array], /, **attributes: Any) -> None:
        self.type, self.opset, self.inputs, self.attributes = type, opset, inputs, attributes
        self.children = ""  # XML that follows the ports


def plain(kind: type[Op], type: str, opset: int, types: Any, /, **attributes: Any) -> None:
    """A kernel that takes the op's operands as they are."""
    max_rank = MAX_ELEMENTWISE_RANK if issubclass(kind, Elementwise) else None
    emits(kind, dtypes=types, max_rank=max_rank)(lambda w, op, *inputs: Layer(type, opset, inputs, **attributes))


def native(b: Builder, op: Op, *inputs: Array) -> Array:
    """In a lowering: the kernel's own result, quirks and all."""
    return Builder.place(b, op, inputs, [op.infer(*inputs)])[0]
