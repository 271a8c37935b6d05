"""Pools."""

from __future__ import annotations

from toco_py.frontend.converter_map import converts
from toco_py.frontend.converters._layout import (
    from_channels_last,
    padding_attr,
    to_channels_last,
    window_attr,
)
from toco_py.frontend.node import Node
from toco_py.ir.model import Array
from toco_py.ops import image, reductions, windows
from toco_py.ops.builder import Builder


@converts("MaxPool", "MaxPool3D", "AvgPool", "AvgPool3D")
def ConvertPoolOperator(b: Builder, node: Node, x: Array) -> Array:
    x, padding = to_channels_last(b, node, x), padding_attr(node, x.rank)
    if not isinstance(padding, str):
        x = b.pad(x, [(0, 0), *padding, (0, 0)], reductions.lowest(x.dtype))
        padding = windows.no_padding(x.rank - 2)
    kind = image.MaxPool if node.op.startswith("Max") else image.AvgPool
    op = kind(window_attr(node, "ksize", x.rank), window_attr(node, "strides", x.rank), padding)
    return from_channels_last(b, node, b.emit(op, x))
