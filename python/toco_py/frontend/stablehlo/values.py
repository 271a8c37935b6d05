"""What an operation yields while a module is imported."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from toco_py.ir import dtypes
from toco_py.ir.dtypes import DType
from toco_py.ir.model import Array, Size
from toco_py.ops.builder import Builder


class Broadcast:
    """`compact` broadcast to `shape`, which is added to the graph only if something needs every element.

    StableHLO's arithmetic never broadcasts, so nearly every bias, scale and number comes through one of these.
    """

    __slots__ = ("compact", "shape")

    def __init__(self, compact: Array, shape: Array) -> None:
        self.compact, self.shape = compact, shape


Value: TypeAlias = "Array | Broadcast"


def computed_as(dtype: DType) -> DType:
    """16-bit floats are held as float32. XLA may keep more precision too, and no runtime's CPU computes in them."""
    return dtypes.float32 if dtype.itemsize == 2 and dtypes.is_float(dtype) else dtype


def broadcast(x: Array, shape: Array) -> Value:
    return x if x.rank == shape.size and list(x.shape) == shape.elements() else Broadcast(x, shape)


def compact(x: Value) -> Array:
    return x.compact if isinstance(x, Broadcast) else x


def whole(b: Builder, x: Value) -> Array:
    return b.broadcast_to(x.compact, x.shape) if isinstance(x, Broadcast) else x


def elementwise(function: Callable[..., Array], operands: Sequence[Value]) -> Value:
    """`function` of the compact operands. All have one shape, but for a scalar condition or bound."""
    shape = next((x.shape for x in operands if isinstance(x, Broadcast)), None)
    result = function(*map(compact, operands))
    if shape is None or any(isinstance(x, Array) and x.rank and x.shape == result.shape for x in operands):
        return result
    return broadcast(result, shape)


def as_size(b: Builder, x: Array) -> Size:
    """An integer scalar, as an int if it is a constant."""
    x = b.vector(x)
    return int(x.value.item()) if x.constant else x


def as_sizes(b: Builder, vector: Array) -> list[Size]:
    vector = b.reshape(b.vector(vector), [-1])
    return [size if type(size) is int else b.pick(vector, at) for at, size in enumerate(vector.elements())]
