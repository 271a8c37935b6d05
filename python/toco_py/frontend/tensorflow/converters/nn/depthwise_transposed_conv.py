"""The transposed depthwise convolution, which neither runtime has."""

from __future__ import annotations

from toco_py.errors import Unsupported
from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.converters.data_format import from_channels_last, geometry, spatial, to_channels_last
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.ir import dims
from toco_py.ir.model import Array
from toco_py.ops import linear, windows
from toco_py.ops.builder import Builder
from toco_py.ops.operands import require
from toco_py.ops.shapes import sizes_from


@converts("DepthwiseConv2dNativeBackpropInput")
def ConvertTransposeDepthwiseConvOperator(b: Builder, node: Node, shape: Array, filters: Array, x: Array) -> Array:
    """A depthwise convolution, with the filter turned round, of the data with zeros between its pixels."""
    if not filters.is_static:
        raise Unsupported("the filter's shape must be known; give --input_shapes")
    (strides, dilations, padding), (*window, channels, multiplier) = geometry(node, 4), filters.static_shape
    x, sizes = to_channels_last(b, node, x), spatial(node, b.unstack(b.vector(shape)))
    extents, depth = windows.dilated(window, dilations), channels * multiplier
    expected = windows.output_sizes(padding, spatial(node, sizes_from(shape)), extents, strides)
    require(dims.compatible(x.shape[1:], (*expected, depth)), f"data of {x} does not fit the filter and the sizes")
    batch, height, width, _ = b.dims(x)
    x = b.reshape(x, [batch * height, 1, width, depth])
    x = b.pad(x, [(0, 0), (0, strides[0] - 1), (0, 0), (0, (strides[1] - 1) * depth)])
    x = b.reshape(x, [batch, height * strides[0], width * strides[1], depth])
    turned = b.reshape(b.reverse(b.reverse(filters, 0), 1), [*window, 1, depth])
    x = b.layer(linear.Conv((1, 1), dilations, tuple((size - 1, size - 1) for size in extents), depth), x, turned)
    starts = [before for before, _ in windows.amounts(b, padding, sizes, extents, strides)]
    x = b.slice(x, [0, *starts, 0], [-1, *sizes, -1])
    return from_channels_last(b, node, b.sum(b.reshape(x, [batch, *sizes, channels, multiplier]), [4]))
