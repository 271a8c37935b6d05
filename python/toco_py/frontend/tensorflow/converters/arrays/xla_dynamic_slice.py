"""XLA's slices, with which decoders read and write their caches of keys and values."""

from __future__ import annotations

from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.slicing import UpdateSlice


def _clamp_start(b: Builder, x: Array, begin: Array, size: Array) -> Array:
    """A block that would reach outside is moved back in."""
    return b.maximum(b.minimum(b.vector(begin), b.shape(x) - size), 0)


@converts("XlaDynamicSlice")
def ConvertDynamicSliceOperator(b: Builder, node: Node, x: Array, begin: Array, size: Array) -> Array:
    return b.slice(x, _clamp_start(b, x, begin, b.vector(size)), b.vector(size))


@converts("XlaDynamicUpdateSlice")
def ConvertDynamicUpdateSliceOperator(b: Builder, node: Node, x: Array, update: Array, begin: Array) -> Array:
    return b.emit(UpdateSlice(), x, update, _clamp_start(b, x, begin, b.shape(update)))
