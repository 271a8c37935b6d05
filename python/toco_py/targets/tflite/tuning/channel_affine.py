"""A scale and a shift for each channel, where no layer comes before to take them, as in pre-activation networks."""

from __future__ import annotations

from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ir.op import Op
from toco_py.ops import windows
from toco_py.ops.builder import Builder
from toco_py.ops.elementwise import Add, Div, Mul, Sub
from toco_py.ops.linear import Conv
from toco_py.passes.rewriter import Rules
from toco_py.passes.rules.patterns import small_value, with_constant

lowerings = Rules()

MIN_CHANNELS = 8  # fewer do not fill a vector register
MIN_ROW, MAX_ROW = 32, 2048


@lowerings(Add, commutative=True)
def as_depthwise_convolution(b: Builder, op: Add, y: Array, shift: Array) -> Array | None:
    """One pass over the data instead of two."""
    pair = with_constant(y, Mul) if y.rank == 4 and y.is_exclusive and shift.shape == y.shape[-1:] else None
    if pair is None or pair[0].shape != y.shape or pair[1].shape != shift.shape:
        return None
    if small_value(shift) is None or small_value(pair[1]) is None or shift.static_size() < MIN_CHANNELS:
        return None
    depthwise = Conv((1, 1), (1, 1), windows.no_padding(2), shift.static_size())
    return b.emit(depthwise, pair[0], b.reshape(pair[1], [1, 1, 1, -1]), shift)


@lowerings(Add, Sub, Mul, Div)
def repeat_along_rows(b: Builder, op: Op, x: Array, c: Array) -> Array | None:
    """XNNPACK would call its kernel once for each pixel of a colour image; now it does so once for each row."""
    if x.rank != 4 or x.dtype != dtypes.float32 or not c.constant or c.rank > 4:
        return None
    width, channels = x.shape[2:]
    if c.shape[-1:] != (channels,) or c.size != channels or not 1 < c.static_size() < MIN_CHANNELS:
        return None
    if not isinstance(width, int) or not MIN_ROW <= width <= MAX_ROW:
        return None
    return b.emit(op, x, b.tile(b.reshape(c, [1, -1]), [width, 1]))
