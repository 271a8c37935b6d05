"""Matrix products, convolutions, pools and resizing."""

from __future__ import annotations

from typing import Any

from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ops import image, linear, windows
from toco_py.ops.base import Op
from toco_py.ops.shapes import Transpose
from toco_py.targets.openvino.network import Network
from toco_py.targets.openvino.table import CHANNELS_FIRST, FLOAT, Layer, emits

CHANNELS_FIRST |= {linear.Conv, linear.ConvTranspose, image.MaxPool, image.AvgPool, image.LocalResponseNorm}
CHANNELS_FIRST |= {image.ResizeBilinear, image.ResizeNearest}


@emits(linear.MatMul, dtypes=FLOAT)
def matmul(w: Network, op: linear.MatMul, x: Array, y: Array) -> Layer:
    return Layer("MatMul", 1, [x, y], transpose_a=op.transpose_x, transpose_b=op.transpose_y)


def _with_bias(w: Network, layer: Layer, bias: Array, axis: int) -> Layer:
    if bias.splat == 0:
        return layer
    result = w.operator.outputs[0]
    aligned = w.unsqueezed(bias, [other for other in range(result.rank) if other != axis])
    return Layer("Add", 1, [w.like(result, layer), aligned], auto_broadcast="numpy")


@emits(linear.Dense, dtypes=FLOAT)
def dense(w: Network, op: Op, x: Array, weights: Array, bias: Array) -> Layer:
    return _with_bias(w, matmul(w, linear.MatMul(), x, weights), bias, x.rank - 1)


def _window_attributes(op: Any, same: str = "same_upper") -> dict[str, Any]:
    is_same = op.padding == windows.SAME
    before, after = zip(*windows.no_padding(len(op.strides)) if is_same else op.padding)
    return {"strides": op.strides, "pads_begin": before, "pads_end": after, "auto_pad": same if is_same else "explicit"}


@emits(linear.Conv, dtypes=FLOAT, accepts=lambda op, x, weights, bias: op.groups == 1 or weights.is_static)
def conv(w: Network, op: linear.Conv, x: Array, weights: Array, bias: Array) -> Layer:
    spatial = x.rank - 2
    filters = w.apply(Transpose((spatial + 1, spatial, *range(spatial))), weights)
    if op.groups > 1:
        filters = w.reshaped(filters, (op.groups, filters.shape[0] // op.groups, *filters.shape[1:]))
    name = "GroupConvolution" if op.groups > 1 else "Convolution"
    return _with_bias(w, Layer(name, 1, [x, filters], dilations=op.dilations, **_window_attributes(op)), bias, 1)


@emits(linear.ConvTranspose, dtypes=FLOAT)
def conv_transpose(w: Network, op: linear.ConvTranspose, x: Array, weights: Array, bias: Array, sizes: Array) -> Layer:
    spatial = x.rank - 2
    filters = w.apply(Transpose((spatial, spatial + 1, *range(spatial))), weights)
    attributes = _window_attributes(op, "same_lower") | {"dilations": op.dilations, "output_padding": [0] * spatial}
    return _with_bias(w, Layer("ConvolutionBackpropData", 1, [x, filters, sizes], **attributes), bias, 1)


@emits(image.MaxPool, image.AvgPool, dtypes=FLOAT)
def pool(w: Network, op: image.Pool, x: Array) -> Layer:
    counting = {"exclude-pad": True} if isinstance(op, image.AvgPool) else {}
    return Layer(
        type(op).__name__, 1, [x], kernel=op.window, rounding_type="floor", **_window_attributes(op), **counting
    )


@emits(image.ResizeBilinear, image.ResizeNearest, dtypes=FLOAT)
def resize(w: Network, op: image.Resize, x: Array, size: Array) -> Layer:
    is_bilinear = isinstance(op, image.ResizeBilinear)
    centred = "half_pixel" if is_bilinear else "tf_half_pixel_for_nn"
    return Layer(
        "Interpolate",
        11,
        [x, size, w.ints([2, 3])],
        mode="linear_onnx" if is_bilinear else "nearest",
        shape_calculation_mode="sizes",
        coordinate_transformation_mode=centred
        if op.half_pixel
        else "align_corners"
        if op.align_corners
        else "asymmetric",
        nearest_mode="round_prefer_ceil" if op.align_corners else "floor",
        antialias=False,
        pads_begin=[0] * 4,
        pads_end=[0] * 4,
        cube_coeff=-0.75,
    )


@emits(image.LocalResponseNorm, dtypes=FLOAT)
def local_response_norm(w: Network, op: image.LocalResponseNorm, x: Array) -> Layer:
    size, axes = 2 * op.radius + 1, w.constant([1], dtypes.int64)
    return Layer("LRN", 1, [x, axes], alpha=op.alpha * size, beta=op.beta, bias=op.bias, size=size)
