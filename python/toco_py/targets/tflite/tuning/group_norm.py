"""Group normalisation splits the channels in two axes. Kernels are slow on the few elements of the inner one."""

from __future__ import annotations

from toco_py.ir import dims, dtypes
from toco_py.ir.model import Array, Size
from toco_py.ir.op import Op
from toco_py.ops.builder import Builder
from toco_py.ops.elementwise import Add, Div, Mul, SquaredDifference, Sub
from toco_py.ops.reductions import Mean
from toco_py.ops.shapes import BroadcastTo, Reshaping, constant_shape
from toco_py.passes.rewriter import Rules

lowerings = Rules()


def _ungrouped(y: Array) -> Array | None:
    """x of [batch, height, width, channels], if y is x with its channels in groups."""
    reshape = y.made_by(Reshaping) if y.rank == 5 and y.dtype == dtypes.float32 else None
    if reshape is None or not dims.is_static(y.shape[-2:]) or constant_shape(y.shape) is None:
        return None
    x = reshape.inputs[0]
    return x if x.shape == (*y.shape[:-2], dims.product(y.shape[-2:])) else None


def _reshaped(b: Builder, x: Array, shape: dims.Shape) -> Array:
    return b.reshape(x, constant_shape(shape) or [])


def _repeated(b: Builder, means: Array, count: Size) -> Array:
    """A product with ones, since XNNPACK has no BROADCAST_TO."""
    return means * b.full([count], 1, means.dtype)


@lowerings(BroadcastTo)
def repeat_for_each_channel(b: Builder, op: BroadcastTo, x: Array, shape: Array) -> Array | None:
    sizes = op.infer(x, shape)[1]
    is_per_group = x.rank == 3 and x.dtype == dtypes.float32 and x.made_by(Mean) and x.shape == (*sizes[:-1], 1)
    return _repeated(b, x, sizes[2]) if is_per_group and isinstance(sizes[2], int) else None


@lowerings(Mean)
def average_each_channel_first(b: Builder, op: Mean, y: Array) -> Array | None:
    x = _ungrouped(y) if op.axes == (1, 2, 4) else None
    if x is None:
        return None
    groups = _reshaped(b, b.mean(x, [1, 2]), (y.shape[0], *y.shape[-2:]))
    return _reshaped(b, b.mean(groups, [2], keep_dims=True), op.infer(y)[1])


@lowerings(Add, Sub, Mul, Div, SquaredDifference)
def work_on_whole_pixels(b: Builder, op: Op, *operands: Array) -> Array | None:
    """If each operand is the image, or has one value for each group or each channel."""
    image = next((y for y in operands if _ungrouped(y)), None)
    if image is None or op.infer(*operands) != image.type:
        return None
    groups, count = image.shape[-2:]
    statistics = [y for y in operands if y.shape != image.shape or not _ungrouped(y)]
    if not all(
        y.rank == image.rank and set(y.shape[1:-2]) == {1} and y.shape[-2] == groups and dims.is_static(y.shape[1:])
        for y in statistics
    ):
        return None

    def by_channel(y: Array) -> Array:
        rows = _reshaped(b, y, (y.shape[0], *y.shape[-2:]))
        rows = rows if y.shape[-1] == count else _repeated(b, rows, b.dim(image, -1))
        return _reshaped(b, rows, (*y.shape[:-2], groups * count))

    return _reshaped(
        b, b.emit(op, *[by_channel(y) if y in statistics else _ungrouped(y) or y for y in operands]), image.shape
    )
