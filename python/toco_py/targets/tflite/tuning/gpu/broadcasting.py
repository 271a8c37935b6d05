"""Operands of different shapes, in the forms that the accelerator broadcasts."""

from __future__ import annotations

from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ir.op import Op
from toco_py.ops import activations, elementwise, shapes
from toco_py.ops.builder import Builder
from toco_py.passes.rewriter import Rules
from toco_py.targets.tflite.workarounds.gpu.layout import MAX_RANK, broadcasts_constant

COMMUTATIVE = (
    *(elementwise.Add, elementwise.Mul, elementwise.Maximum, elementwise.Minimum),
    *(elementwise.Equal, elementwise.NotEqual, elementwise.And, elementwise.Or),
)

lowerings = Rules()


@lowerings(shapes.BroadcastTo)
def broadcast_by_tiling(b: Builder, op: Op, x: Array, shape: Array) -> Array | None:
    sizes = Array(*op.output_types(x, shape)[0]).static_shape
    x = b.with_rank(x, len(sizes))
    return None if x.constant else b.tile(x, [whole // size for whole, size in zip(sizes, x.static_shape)])


@lowerings(shapes.Tile)
def tile_bools_as_integers(b: Builder, op: Op, x: Array, multiples: Array) -> Array | None:
    return b.tile(b.cast(x, dtypes.int32), multiples) > 0 if x.dtype == dtypes.bool_ else None


@lowerings(elementwise.Select)
def select_among_whole_tensors(b: Builder, op: Op, condition: Array, x: Array, y: Array) -> Array | None:
    """Only the condition is broadcast, and scalars."""
    shape = Array(*op.output_types(condition, x, y)[0]).static_shape
    choices = [b.reshape(z, []) if z.constant and z.size == 1 else b.broadcast_to(z, shape) for z in (x, y)]
    has_whole_choice = any(z.shape == shape for z in choices)
    operands = [b.with_rank(condition, len(shape)) if has_whole_choice else b.broadcast_to(condition, shape), *choices]
    return None if [z.shape for z in operands] == [condition.shape, x.shape, y.shape] else b.emit(op, *operands)


@lowerings(elementwise.Binary)
def computed_scalar(b: Builder, op: Op, x: Array, y: Array) -> Array | None:
    if x.constant or y.constant or (x.rank == 0) == (y.rank == 0):
        return None
    rank = max(x.rank, y.rank)
    return b.emit(op, b.with_rank(x, rank), b.with_rank(y, rank))


@lowerings(elementwise.Binary)
def constant_in_rank_4(b: Builder, op: Op, x: Array, y: Array) -> Array | None:
    """In rank 4 the GPU reads any constant rightly, unless it widens the batch or the channels."""
    if x.is_constant == y.is_constant or isinstance(op, activations.PRelu) or x.dtype.itemsize == 8:
        return None
    at = int(y.is_constant)
    c, data = (y, x) if at else (x, y)
    is_second = at == 1 or isinstance(op, COMMUTATIVE)
    if broadcasts_constant(data, c, is_second):
        return None
    shape = Array(*op.output_types(x, y)[0]).static_shape
    wide = (*[1] * (MAX_RANK - len(shape)), *shape)
    data, c = b.with_rank(data, MAX_RANK), b.with_rank(c, MAX_RANK)
    if not broadcasts_constant(data, c, is_second):
        data = b.broadcast_to(data, wide)
    if not broadcasts_constant(data, c, is_second):  # integers that come first, or have too many digits for a float
        c = _computed(b, c, like=data)
    return b.reshape(b.emit(op, data, c) if at else b.emit(op, c, data), shape)


def _computed(b: Builder, c: Array, like: Array) -> Array:
    """An integer constant as the result of an operator on the GPU."""
    if c.size != 1:
        return like * 0 + c
    high, low = divmod(int(c.value.item()), 1 << 16)
    return like * 0 + (high << 16) + low
