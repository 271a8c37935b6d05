"""Gradient operators, for models that return a derivative from a GradientTape, such as a saliency map."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from toco_py.decompositions.patches import extract_patches
from toco_py.errors import Unsupported
from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.converters.data_format import (
    from_channels_last,
    is_channels_first,
    padding_attr,
    to_channels_last,
    window_attr,
)
from toco_py.frontend.tensorflow.converters.delegation import convert_as
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.ir.dtypes import bool_, int32
from toco_py.ir.model import Array, Size
from toco_py.ops import activations, reductions
from toco_py.ops.builder import Builder
from toco_py.ops.math_functions import SELU_ALPHA, SELU_SCALE
from toco_py.ops.segments import SegmentSum, reduce_segments

# In TensorFlow's order of operands: g is the gradient, x the function's argument and y its result.
ELEMENTWISE: dict[str, Callable[[Builder, Array, Array], Array]] = {
    "ReluGrad": lambda b, g, x: g * b.cast(x > 0, g.dtype),
    "Relu6Grad": lambda b, g, x: g * b.cast((x > 0) & (x < 6), g.dtype),
    "EluGrad": lambda b, g, y: b.select(y < 0, (y + 1) * g, g),
    "SeluGrad": lambda b, g, y: b.select(y < 0, (y + SELU_SCALE * SELU_ALPHA) * g, g * SELU_SCALE),
    "SoftplusGrad": lambda b, g, x: g * b.emit(activations.Sigmoid(), x),
    "SoftsignGrad": lambda b, g, x: g / ((b.abs(x) + 1) * (b.abs(x) + 1)),
    "SigmoidGrad": lambda b, y, g: g * y * (1 - y),
    "TanhGrad": lambda b, y, g: g * (1 - y * y),
    "SqrtGrad": lambda b, y, g: g * 0.5 / y,
    "RsqrtGrad": lambda b, y, g: (g * y) * (y * y) * -0.5,
    "ReciprocalGrad": lambda b, y, g: -g * y * y,
}


@converts(*ELEMENTWISE)
def ConvertElementwiseGradOperator(b: Builder, node: Node, first: Array, second: Array) -> Array:
    if first.dtype.kind == "c":
        raise Unsupported("gradients of complex functions cannot be converted; use real and imaginary parts")
    return ELEMENTWISE[node.op](b, first, second)


@converts("LeakyReluGrad")
def ConvertLeakyReluGradOperator(b: Builder, node: Node, gradient: Array, x: Array) -> Array:
    return b.select(x > 0, gradient, gradient * node.attr("alpha"))


@converts("BiasAddGrad")
def ConvertBiasAddGradOperator(b: Builder, node: Node, gradient: Array) -> Array:
    channels = 1 if is_channels_first(node) else gradient.rank - 1
    return b.sum(gradient, [axis for axis in range(gradient.rank) if axis != channels])


@converts("FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3")
def ConvertFusedBatchNormGradOperator(
    b: Builder, node: Node, gradient: Array, x: Array, gamma: Array, mean: Array, variance: Array, *unused: Array
) -> Sequence[Array]:
    """The gradients of the data, the scale and the offset; two more results are always empty."""
    if node.attr("is_training"):
        raise Unsupported("batch norm is in training mode; call the model with training=False")
    gradient, data = (b.cast(to_channels_last(b, node, y), gamma.dtype) for y in (gradient, x))
    scale, axes, empty = b.rsqrt(variance + node.attr("epsilon")), range(x.rank - 1), b.full([0], 0, gamma.dtype)
    by_data = from_channels_last(b, node, b.cast(gradient * (gamma * scale), x.dtype))
    return by_data, b.sum(gradient * (data - mean), axes) * scale, b.sum(gradient, axes), empty, empty


@converts("BroadcastGradientArgs")
def ConvertBroadcastGradientArgsOperator(b: Builder, node: Node, *shapes: Array) -> Sequence[Array]:
    """The axes along which each operand was repeated; none if the shapes are the same."""
    rank = max(shape.static_size() for shape in shapes)
    left, right = (b.pad(shape, [(rank - shape.static_size(), 0)], 1) for shape in shapes)
    differ = b.any(b.not_equal(left, right)) | b.constant(shapes[0].shape != shapes[1].shape, bool_)
    return [b.cast(b.reshape(b.where(b.equal(x, 1) & differ), [-1]), x.dtype) for x in (left, right)]


def _positions(b: Builder, sizes: Sequence[Size]) -> Array:
    return b.reshape(b.range(0, math.prod(sizes)), sizes)


def _summed_at(b: Builder, values: Array, positions: Array, sizes: Sequence[Size]) -> Array:
    """Values at negative positions are dropped."""
    return b.reshape(reduce_segments(b, SegmentSum, values, positions, math.prod(sizes)), sizes)


@converts("StridedSliceGrad")
def ConvertStridedSliceGradOperator(
    b: Builder, node: Node, shape: Array, begin: Array, end: Array, strides: Array, gradient: Array
) -> Array:
    sizes = b.unstack(b.vector(shape))
    chosen = convert_as("StridedSlice", b, node, _positions(b, sizes), begin, end, strides)
    return _summed_at(b, gradient, chosen, sizes)


def _windows(b: Builder, node: Node, x: Array, fill: float) -> Array:
    """[batch, rows, columns, places in a window, channels]."""
    window, strides = window_attr(node, "ksize", 4), window_attr(node, "strides", 4)
    return extract_patches(b, x, window, strides, (1, 1), padding_attr(node, 4), fill)


@converts("AvgPoolGrad")
def ConvertAvgPoolGradOperator(b: Builder, node: Node, shape: Array, gradient: Array) -> Array:
    sizes = b.unstack(b.vector(shape))
    if is_channels_first(node):
        sizes = [sizes[0], *sizes[2:], sizes[1]]
    places = _windows(b, node, _positions(b, sizes), -1)
    inside = b.cast(places >= 0, gradient.dtype)
    shares = b.expand_dims(to_channels_last(b, node, gradient), 3) * inside / b.sum(inside, [3], True)
    return from_channels_last(b, node, _summed_at(b, shares, places, sizes))


@converts("MaxPoolGrad")
def ConvertMaxPoolGradOperator(b: Builder, node: Node, x: Array, y: Array, gradient: Array) -> Array:
    """Each window's gradient goes to the first of its largest elements."""
    x = to_channels_last(b, node, x)
    taps, places = _windows(b, node, x, reductions.lowest(x.dtype)), _windows(b, node, _positions(b, b.dims(x)), -1)
    best = b.expand_dims(b.emit(reductions.ArgMax(3, int32), taps), 3)
    chosen = b.equal(best, b.expand_dims(b.range(0, b.dim(taps, 3)), 1))
    shares = b.select(chosen, b.expand_dims(to_channels_last(b, node, gradient), 3), 0)
    return from_channels_last(b, node, _summed_at(b, shares, places, b.dims(x)))
