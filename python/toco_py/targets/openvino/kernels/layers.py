"""Matrix products, convolutions, pools and resizing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from toco_py.errors import Unsupported
from toco_py.ir import dims, dtypes
from toco_py.ir.dims import Dim
from toco_py.ir.model import Array
from toco_py.ir.op import Op
from toco_py.ops import image, linear, windows
from toco_py.ops.builder import Builder
from toco_py.ops.shapes import Reshaping, Transpose
from toco_py.ops.slicing import Pad
from toco_py.passes.legalize import Legalizer, once
from toco_py.targets.openvino.network import Network
from toco_py.targets.openvino.table import CHANNELS_FIRST, FLOAT, Layer, emits, lowers

CHANNELS_FIRST |= {linear.Conv, linear.ConvTranspose, image.MaxPool, image.AvgPool, image.LocalResponseNorm}
CHANNELS_FIRST |= {image.ResizeBilinear, image.ResizeNearest}


@emits(linear.MatMul, dtypes=FLOAT)
def matmul(w: Network, op: linear.MatMul, x: Array, y: Array) -> Layer:
    return Layer("MatMul", 1, [x, w.as_weights(y)], transpose_a=op.transpose_x, transpose_b=op.transpose_y)


def _with_bias(w: Network, layer: Layer, bias: Array, axis: int) -> Layer:
    if bias.splat == 0:
        return layer
    result = w.operator.outputs[0]
    aligned = w.unsqueezed(bias, [other for other in range(result.rank) if other != axis])
    return Layer("Add", 1, [w.like(result, layer), aligned], auto_broadcast="numpy")


@emits(linear.Dense, dtypes=FLOAT)
def dense(w: Network, op: Op, x: Array, weights: Array, bias: Array) -> Layer:
    return _with_bias(w, matmul(w, linear.MatMul(), x, weights), bias, x.rank - 1)


def _windowed(w: Network, op: Any, x: Array, extents: Sequence[Any]) -> tuple[Array, dict[str, Any]]:
    """The data, and the attributes of the window's steps. SAME is spelled out wherever it is the same on all runs."""
    sizes: list[Any] = [1 if stride == 1 else size for size, stride in zip(x.shape[2:], op.strides)]
    is_known = op.padding != windows.SAME or dims.is_static([*sizes, *extents])
    amounts = windows.resolve(op.padding, sizes, extents, op.strides) if is_known else windows.no_padding(len(sizes))
    # The runtime merges a Pad into the window even where that changes the result.
    if op.padding == windows.SAME and (not is_known or isinstance(op, image.Pool)):
        x = _apart_from_padding(w, x)
    before, after = zip(*amounts)
    auto_pad = "explicit" if is_known else "same_upper"
    return x, {"strides": op.strides, "pads_begin": before, "pads_end": after, "auto_pad": auto_pad}


def _apart_from_padding(w: Network, x: Array) -> Array:
    source = x
    while moved := source.made_by((Transpose, Reshaping)):
        source = moved.inputs[0]
    return w.copy(x) if source.made_by(Pad) else x


@lowers(linear.Conv)
def refuse_open_window(b: Builder, op: Op, x: Array, weights: Array, bias: Array) -> None:
    if not dims.is_static(weights.shape[:-2]):
        raise Unsupported(f"a convolution whose filter {dims.show(weights.shape)} has open sizes; give --input_shapes")


@emits(linear.Conv, dtypes=FLOAT, accepts=lambda op, x, weights, bias: weights.is_static)
def conv(w: Network, op: linear.Conv, x: Array, weights: Array, bias: Array) -> Layer:
    spatial = x.rank - 2
    filters = w.apply(Transpose((spatial + 1, spatial, *range(spatial))), weights)
    if op.groups > 1:
        filters = w.reshaped(filters, (op.groups, filters.shape[0] // op.groups, *filters.shape[1:]))
    name = "GroupConvolution" if op.groups > 1 else "Convolution"
    x, steps = _windowed(w, op, x, windows.dilated(weights.shape[:-2], op.dilations))
    return _with_bias(w, Layer(name, 1, [x, filters], dilations=op.dilations, **steps), bias, 1)


def _margins(op: linear.ConvTranspose, old: Sequence[Dim], weights: Array, sizes: Array) -> list[Any] | None:
    """For each spatial axis: what is cut before and after, and what is added after, if that is the same on all runs."""
    if not weights.is_static:
        return None
    margins = []
    extents = windows.dilated(weights.shape[:-2], op.dilations)
    for axis, (count, size, extent, stride) in enumerate(zip(old, sizes.elements(), extents, op.strides)):
        last = None if size is None else size - (count - 1) * stride  # what is left from the last window's start
        if type(last) is not int:
            return None
        before = max(extent - last, 0) // 2 if isinstance(op.padding, str) else op.padding[axis][0]
        margins.append((before, max(extent - last - before, 0), max(last + before - extent, 0)))
    return margins


@lowers(linear.ConvTranspose)
def crop_at_run_time(
    b: Builder, op: linear.ConvTranspose, x: Array, weights: Array, bias: Array, sizes: Array
) -> Array | None:
    if _margins(op, x.shape[1:-1], weights, sizes) is not None or not weights.is_static:
        return None
    extents, wanted = windows.dilated(weights.shape[:-2], op.dilations), b.unstack(sizes)
    largest = [count * stride + (extent - 1) for count, stride, extent in zip(b.dims(x)[1:], op.strides, extents)]
    whole = b.emit(op.replace(padding=windows.no_padding(x.rank - 2)), x, weights, bias, b.vector(largest))
    starts = [before for before, _ in windows.amounts(b, op.padding, wanted, extents, op.strides)]
    return b.slice(whole, [0, *starts, 0], [-1, *wanted, -1])


@emits(linear.ConvTranspose, dtypes=FLOAT, accepts=lambda op, x, w, bias, sizes: _margins(op, x.shape[1:-1], w, sizes))
def conv_transpose(w: Network, op: linear.ConvTranspose, x: Array, weights: Array, bias: Array, sizes: Array) -> Layer:
    spatial = x.rank - 2
    filters = w.apply(Transpose((spatial, spatial + 1, *range(spatial))), weights)
    # The runtime caches reordered weights by their address, and a convolution orders the same bytes differently.
    w.model.weights.apart.add(filters.constant)
    before, after, added = zip(*_margins(op, x.shape[2:], weights, sizes) or ())
    layer = Layer(
        "ConvolutionBackpropData",
        1,
        [_apart_from_padding(w, x), filters],
        strides=op.strides,
        dilations=op.dilations,
        pads_begin=before,
        pads_end=after,
        auto_pad="explicit",
        output_padding=added,
    )
    return _with_bias(w, layer, bias, 1)


@lowers(image.MaxPool, image.AvgPool)
@once
def pool_at_least_one_image(b: Legalizer, op: Op, x: Array) -> Array | None:
    """The kernels fail on an empty batch, which a graph that selects its images can make."""
    if x.dtype not in FLOAT or type(x.shape[0]) is int or not dims.depends_on_data(x.shape[0]):
        return None
    count = b.dim(x, 0)
    padded = b.pad(x, [(0, b.maximum(1 - count, 0)), *[(0, 0)] * (x.rank - 1)])
    return b.narrow(b.emit(op, padded), 0, 0, count)


@emits(image.MaxPool, image.AvgPool, dtypes=FLOAT)
def pool(w: Network, op: image.Pool, x: Array) -> Layer:
    x, steps = _windowed(w, op, x, op.window)
    counting = {"exclude-pad": True} if isinstance(op, image.AvgPool) else {}
    return Layer(type(op).__name__, 1, [x], kernel=op.window, rounding_type="floor", **steps, **counting)


@emits(image.ResizeBilinear, image.ResizeNearest, dtypes=FLOAT)
def resize(w: Network, op: image.Resize, x: Array, size: Array) -> Layer:
    is_bilinear = isinstance(op, image.ResizeBilinear)
    centred = "half_pixel" if is_bilinear else "tf_half_pixel_for_nn"
    cornered = "align_corners" if op.align_corners else "asymmetric"
    return Layer(
        "Interpolate",
        11,
        [x, size, w.ints([2, 3])],
        mode="linear_onnx" if is_bilinear else "nearest",
        shape_calculation_mode="sizes",
        coordinate_transformation_mode=centred if op.half_pixel else cornered,
        nearest_mode="round_prefer_ceil" if op.align_corners else "floor",
        antialias=False,
        pads_begin=[0] * 4,
        pads_end=[0] * 4,
        cube_coeff=-0.75,
    )


@lowers(image.LocalResponseNorm)
def normalize_with_whole_bias(b: Builder, op: image.LocalResponseNorm, x: Array) -> Array | None:
    """The kernel drops the bias's fraction."""
    if op.bias % 1 == 0:
        return None
    scale = abs(op.bias)
    return b.emit(op.replace(bias=op.bias / scale, alpha=op.alpha / scale), x) * scale**-op.beta


@emits(image.LocalResponseNorm, dtypes=FLOAT)
def local_response_norm(w: Network, op: image.LocalResponseNorm, x: Array) -> Layer:
    size, axes = 2 * op.radius + 1, w.constant([1], dtypes.int64)
    return Layer("LRN", 1, [x, axes], alpha=op.alpha * size, beta=op.beta, bias=op.bias, size=size)
