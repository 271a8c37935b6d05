"""Convolutions, and the operators that rearrange space around them."""

from __future__ import annotations

from toco_py.errors import Unsupported
from toco_py.frontend.converter_map import converts
from toco_py.frontend.converters._layout import (
    from_channels_last,
    geometry,
    spatial,
    to_channels_last,
)
from toco_py.frontend.node import Node, constant_ints
from toco_py.ir.model import Array
from toco_py.ops import blocks, linear
from toco_py.ops.builder import Builder


@converts("Conv2D", "Conv3D")
def ConvertConvOperator(b: Builder, node: Node, x: Array, filters: Array) -> Array:
    x = to_channels_last(b, node, x)
    channels, per_group = x.shape[-1], filters.shape[-2]
    groups = channels // per_group if isinstance(channels, int) and isinstance(per_group, int) and per_group else 1
    return from_channels_last(b, node, b.layer(linear.Conv(*geometry(node, filters.rank), max(groups, 1)), x, filters))


@converts("DepthwiseConv2dNative")
def ConvertDepthwiseConvOperator(b: Builder, node: Node, x: Array, filters: Array) -> Array:
    x = to_channels_last(b, node, x)
    height, width, channels, multiplier = b.dims(filters)
    groups = channels if isinstance(channels, int) else x.shape[-1]
    if not isinstance(groups, int):
        raise Unsupported("the number of channels must be known; give --input_shapes")
    filters = b.reshape(filters, [height, width, 1, groups * multiplier])
    return from_channels_last(b, node, b.layer(linear.Conv(*geometry(node, 4), groups), x, filters))


@converts("Conv2DBackpropInput", "Conv3DBackpropInputV2")
def ConvertTransposeConvOperator(b: Builder, node: Node, shape: Array, filters: Array, x: Array) -> Array:
    sizes = b.unstack(b.vector(shape))
    sizes = list(spatial(node, sizes)) if len(sizes) == x.rank else sizes
    op = linear.ConvTranspose(*geometry(node, x.rank))
    return from_channels_last(
        b, node, b.layer(op, to_channels_last(b, node, x), b.swap_last_axes(filters), b.vector(sizes))
    )


@converts("SpaceToBatchND", "BatchToSpaceND")
def ConvertSpaceToBatchNDOperator(b: Builder, node: Node, x: Array, block: Array, amounts: Array) -> Array:
    kind = blocks.SpaceToBatch if node.op == "SpaceToBatchND" else blocks.BatchToSpace
    return b.emit(kind(tuple(constant_ints(block, "the block shape"))), x, b.vector(amounts))


@converts("DepthToSpace", "SpaceToDepth")
def ConvertDepthToSpaceOperator(b: Builder, node: Node, x: Array) -> Array:
    op = getattr(blocks, node.op)(node.attr("block_size"))
    return from_channels_last(b, node, b.emit(op, to_channels_last(b, node, x)))
