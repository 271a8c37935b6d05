"""Matrix products, convolutions, pools and resizing."""

from __future__ import annotations

from typing import Any

from toco_py.ir import dims, dtypes
from toco_py.ir.model import Array
from toco_py.ir.op import Op
from toco_py.ops import image, linear, windows
from toco_py.ops.builder import Builder
from toco_py.passes.legalize import Legalizer
from toco_py.targets.tflite.gpu.transposed_convolution import is_same_padding_misplaced
from toco_py.targets.tflite.subgraph import Subgraph
from toco_py.targets.tflite.table import FLOAT, Builtin, emits, lowers
from toco_py.targets.tflite.writer import tensor_type


def _window_options(op: Any) -> dict[str, int]:
    options = {f"stride_{axis}": stride for axis, stride in zip("whd", op.strides[::-1])}
    return options | {"padding": int(op.padding != windows.SAME)}


def _dilation_options(op: linear.Convolution) -> dict[str, int]:
    return {f"dilation_{axis}_factor": dilation for axis, dilation in zip("whd", op.dilations[::-1])}


@lowers(linear.MatMul)
def transpose_before_broadcasting(b: Builder, op: linear.MatMul, x: Array, y: Array) -> Array | None:
    """TFLite 2.14 computes this wrongly."""
    if not op.transpose_x or x.shape[:-2] == y.shape[:-2]:
        return None
    return b.matmul(b.swap_last_axes(x), y, False, op.transpose_y)


@emits(linear.MatMul, dtypes=FLOAT, max_rank=5)
def batch_matmul(w: Subgraph, op: linear.MatMul, x: Array, y: Array) -> Builtin:
    return Builtin("BATCH_MATMUL", [x, y], "BatchMatMulOptions", adj_x=op.transpose_x, adj_y=op.transpose_y)


@emits(linear.Dense, dtypes=FLOAT, max_rank=6)
def fully_connected(w: Subgraph, op: Op, x: Array, weights: Array, bias: Array) -> Builtin:
    inputs = [x, w.transposed(weights, (1, 0)), None if bias.splat == 0 else bias]
    is_hybrid = (x.dtype, weights.dtype) == (dtypes.float32, dtypes.int8)
    options = {"keep_num_dims": x.rank != 2, "asymmetric_quantize_inputs": is_hybrid}
    return Builtin("FULLY_CONNECTED", inputs, "FullyConnectedOptions", **options)


def _is_same_unsafe(b: Legalizer, op: linear.Conv, x: Array, weights: Array) -> bool:
    """TFLite 2.14 gets SAME wrong if a window of 2 is as large as the image, or windows stop short of its edge."""
    window, sizes = weights.shape[:-2], x.shape[1:-1]
    if x.rank != 4 or {*window} == {1} or not dims.is_static(window):
        return False
    extents = windows.dilated(window, op.dilations)
    if not dims.is_static(sizes) and b.options.min_runtime is None:
        return False
    stops_short = any(
        extent - 1 < ((size - 1) % stride if type(size) is int else stride - 1)
        for size, extent, stride in zip(sizes, extents, op.strides)
    )
    return stops_short or ({*window} <= {1, 2} and dims.compatible(sizes, window))


@lowers(linear.Conv)
def pad_separately(b: Legalizer, op: linear.Conv, x: Array, weights: Array, bias: Array) -> Array | None:
    """The kernels know only SAME and VALID."""
    if windows.is_valid(op.padding) or (op.padding == windows.SAME and not _is_same_unsafe(b, op, x, weights)):
        return None
    amounts = op.amounts(b, b.dims(x)[1:-1], windows.dilated(b.dims(weights)[:-2], op.dilations))
    padded = b.pad(x, [(0, 0), *amounts, (0, 0)])
    return b.emit(op.replace(padding=windows.no_padding(x.rank - 2)), padded, weights, bias)


def _is_plain_conv(op: linear.Conv, x: Array, *others: Array) -> bool:
    """TFLite 2.14 gets dilation wrong in three dimensions."""
    return x.rank == 4 or (x.rank == 5 and op.groups == 1 and set(op.dilations) == {1})


@emits(linear.Conv, dtypes=FLOAT, accepts=_is_plain_conv)
def conv(w: Subgraph, op: linear.Conv, x: Array, weights: Array, bias: Array) -> Builtin:
    options = _window_options(op) | _dilation_options(op)
    if x.rank == 5:
        return Builtin("CONV_3D", [x, weights, bias], "Conv3DOptions", **options)
    if op.groups > 1 and weights.shape[2] == 1:
        inputs, multiplier = [x, w.transposed(weights, (2, 0, 1, 3)), bias], weights.shape[3] // op.groups
        return Builtin("DEPTHWISE_CONV_2D", inputs, "DepthwiseConv2DOptions", depth_multiplier=multiplier, **options)
    return Builtin("CONV_2D", [x, w.transposed(weights, (3, 0, 1, 2)), bias], "Conv2DOptions", **options)


@lowers(linear.ConvTranspose)
def crop_separately(
    b: Builder, op: linear.ConvTranspose, x: Array, weights: Array, bias: Array, sizes: Array
) -> Array | None:
    """The kernels know only SAME and VALID, and TFLite 2.14 gets SAME wrong in three dimensions."""
    is_same = op.padding == windows.SAME and x.rank == 4
    if windows.is_valid(op.padding) or (is_same and not is_same_padding_misplaced(op, x, weights, sizes)):
        return None
    amounts = op.amounts(b, b.unstack(sizes), windows.dilated(b.dims(weights)[:-2], op.dilations))
    whole = sizes + b.vector([before + after for before, after in amounts])
    return op.cropped(
        b, b.emit(op.replace(padding=windows.no_padding(x.rank - 2)), x, weights, bias, whole), weights, sizes
    )


def _is_plain_transpose(op: linear.ConvTranspose, x: Array, *others: Array) -> bool:
    return x.rank in (4, 5) and set(op.dilations) == {1}


def _size_of(w: Subgraph, x: Array, axis: int) -> Array:
    """As a vector of one element."""
    if type(x.shape[axis]) is int:
        return w.ints([x.shape[axis]])
    shape = Builtin("SHAPE", [x], "ShapeOptions", out_type=tensor_type(dtypes.int32))
    operands = [w.add(shape, Array(dtypes.int32, (x.rank,))), w.ints([axis]), w.ints([axis + 1]), w.ints([1])]
    return w.add(Builtin("STRIDED_SLICE", operands, "StridedSliceOptions"), Array(dtypes.int32, (1,)))


@emits(linear.ConvTranspose, dtypes=FLOAT, accepts=_is_plain_transpose)
def transpose_conv(
    w: Subgraph, op: linear.ConvTranspose, x: Array, weights: Array, bias: Array, sizes: Array
) -> Builtin:
    result = w.operator.outputs[0]
    if result.is_static:
        shape = w.ints(result.shape)
    else:
        parts = [_size_of(w, x, 0), sizes, _size_of(w, weights, x.rank - 1)]
        shape = w.add(Builtin("CONCATENATION", parts, "ConcatenationOptions"), Array(dtypes.int32, (x.rank,)))
    others = [x] if bias.splat == 0 else [x, bias]
    if x.rank == 5:
        inputs, options = [shape, w.transposed(weights, (0, 1, 2, 4, 3)), *others], _dilation_options(op)
        return Builtin("CONV_3D_TRANSPOSE", inputs, "Conv3DOptions", **options, **_window_options(op))
    inputs = [shape, w.transposed(weights, (3, 0, 1, 2)), *others]
    return Builtin("TRANSPOSE_CONV", inputs, "TransposeConvOptions", **_window_options(op))


@emits(image.MaxPool, image.AvgPool, dtypes=FLOAT, accepts=lambda op, x: x.rank == 4)
def pool(w: Subgraph, op: image.Pool, x: Array) -> Builtin:
    code = "MAX_POOL_2D" if isinstance(op, image.MaxPool) else "AVERAGE_POOL_2D"
    return Builtin(
        code, [x], "Pool2DOptions", filter_height=op.window[0], filter_width=op.window[1], **_window_options(op)
    )


@emits(image.ResizeBilinear, image.ResizeNearest, dtypes=FLOAT)
def resize(w: Subgraph, op: image.Resize, x: Array, size: Array) -> Builtin:
    is_bilinear = isinstance(op, image.ResizeBilinear)
    code, table = (
        ("RESIZE_BILINEAR", "ResizeBilinearOptions")
        if is_bilinear
        else ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighborOptions")
    )
    return Builtin(code, [x, size], table, align_corners=op.align_corners, half_pixel_centers=op.half_pixel)


@emits(image.LocalResponseNorm, dtypes=FLOAT)
def local_response_norm(w: Subgraph, op: image.LocalResponseNorm, x: Array) -> Builtin:
    return Builtin("LOCAL_RESPONSE_NORMALIZATION", [x], "LocalResponseNormalizationOptions", **op.attributes())
