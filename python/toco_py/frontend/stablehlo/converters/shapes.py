"""Constants, and ops that make or change shapes."""

from __future__ import annotations

import functools
import math

import numpy as np

from toco_py.frontend.stablehlo.converter_map import converts
from toco_py.frontend.stablehlo.importer import Node
from toco_py.frontend.stablehlo.values import Broadcast, Value, as_sizes, broadcast, compact, whole
from toco_py.ir.dtypes import DType, int32
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.builder_core import EAGER_BYTES
from toco_py.ops.operands import require

GELU_CONSTANTS = (0.044715, math.sqrt(2 / math.pi), math.sqrt(0.5))


def _scalar(b: Builder, value: np.ndarray, dtype: DType) -> Array:
    """A constant of GELU gets back the digits that 16 bits lost, so that the function is recognised."""
    exact = [number for number in GELU_CONSTANTS if value.dtype != dtype and np.asarray(number, value.dtype) == value]
    return b.constant(exact[0] if exact else value, dtype)


@converts("constant")
def ConvertConstantOperator(b: Builder, node: Node) -> Value:
    value = node.op.get("value", np.ndarray)
    if value.ndim == 0:
        return _scalar(b, value, node.dtype)
    if value.size > 1 and not any(value.strides):
        return Broadcast(_scalar(b, np.asarray(value.flat[0]), node.dtype), b.vector(value.shape))
    return b.cast(node.importer.weights(value) if value.nbytes > EAGER_BYTES else b.constant(value), node.dtype)


@converts("iota", "dynamic_iota")
def ConvertIotaOperator(b: Builder, node: Node, shape: Array | None = None) -> Value:
    shape, axis = b.vector(node.shape if shape is None else shape), node.op.integer("iota_dimension")
    sizes = as_sizes(b, shape)
    steps = b.cast(b.range(0, sizes[axis]), node.dtype)
    return broadcast(b.reshape(steps, [sizes[axis]] + [1] * (len(sizes) - 1 - axis)), shape)


@converts("broadcast_in_dim", "dynamic_broadcast_in_dim", takes_broadcasts=True)
def ConvertBroadcastInDimOperator(b: Builder, node: Node, x: Value, sizes: Value | None = None) -> Value:
    shape = b.vector(node.shape if sizes is None else whole(b, sizes))
    axes, source, rank = node.op.integers("broadcast_dimensions"), compact(x), shape.static_size()
    if rank == 0:
        return x
    axes = axes[len(axes) - source.rank :]  # a compact array may lack leading axes
    if source.size == 1 and source.constant:
        return broadcast(b.reshape(source, []), shape)
    source = b.transpose(source, sorted(range(source.rank), key=axes.__getitem__))
    # Constants need no leading axes of size 1. Nor does data, unless that makes it whole.
    placed = dict(zip(sorted(axes), source.shape))
    is_whole = [placed.get(axis, 1) for axis in range(rank)] == shape.elements()
    for axis in range(first := 0 if is_whole else min(axes, default=rank), rank):
        if axis not in placed:
            source = b.expand_dims(source, axis - first)
    return broadcast(source, shape)


@converts("broadcast")
def ConvertBroadcastOperator(b: Builder, node: Node, x: Array) -> Value:
    return broadcast(x, b.vector([*node.op.integers("broadcast_sizes"), *b.dims(x)]))


@converts("reshape", "dynamic_reshape", takes_broadcasts=True)
def ConvertReshapeOperator(b: Builder, node: Node, x: Value, sizes: Value | None = None) -> Value:
    shape = b.vector(node.shape if sizes is None else whole(b, sizes))
    if node.importer.is_mapping:
        require(compact(x).constant or shape.size == 0, "a region that is applied to each element uses a tensor")
        return x
    if isinstance(x, Broadcast) and x.compact.rank == 0:
        return broadcast(x.compact, shape)
    return b.reshape(whole(b, x), shape)


@converts("transpose", takes_broadcasts=True)
def ConvertTransposeOperator(b: Builder, node: Node, x: Value) -> Value:
    perm = node.op.integers("permutation")
    if isinstance(x, Broadcast):
        return broadcast(b.transpose(b.with_rank(x.compact, len(perm)), perm), b.gather(x.shape, perm))
    return b.transpose(x, perm)


@converts("get_dimension_size")
def ConvertGetDimensionSizeOperator(b: Builder, node: Node, x: Array) -> Array:
    return b.array(b.dim(x, node.op.integer("dimension")), int32)


@converts("concatenate")
def ConvertConcatenateOperator(b: Builder, node: Node, *parts: Array) -> Array:
    return b.concat(parts, node.op.integer("dimension"))


@converts("reverse")
def ConvertReverseOperator(b: Builder, node: Node, x: Array) -> Array:
    return functools.reduce(b.reverse, node.op.integers("dimensions"), x)


@converts("@AllocateBuffer")
def ConvertAllocateBufferOperator(b: Builder, node: Node, shape: Array | None = None) -> Value:
    return broadcast(b.constant(0, node.dtype), b.vector(node.shape if shape is None else shape))
