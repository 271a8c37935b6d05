"""The operators that TensorFlow's graph optimisers fuse, taken apart again."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from toco_py.errors import Unsupported
from toco_py.frontend.tensorflow.converter_map import converter_map, converts
from toco_py.frontend.tensorflow.converters.data_format import from_channels_last, to_channels_last
from toco_py.frontend.tensorflow.converters.delegation import convert_as, with_op
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.ir.dtypes import float32
from toco_py.ir.model import Array
from toco_py.ops import activations, image, slicing
from toco_py.ops.builder import Builder
from toco_py.ops.operands import require

ACTIVATIONS: dict[str, Callable[[Builder, Node, Array], Array]] = {
    "Identity": lambda b, node, x: x,
    "Relu": lambda b, node, x: b.clamp(x, 0),
    "Relu6": lambda b, node, x: b.clamp(x, 0, 6),
    "Elu": lambda b, node, x: b.emit(activations.Elu(), x),
    "LeakyRelu": lambda b, node, x: b.emit(activations.LeakyRelu(node.attr("leakyrelu_alpha")), x),
    "Tanh": lambda b, node, x: b.tanh(x),
    "Sigmoid": lambda b, node, x: b.sigmoid(x),
    "GeluApproximate": lambda b, node, x: b.emit(activations.Gelu(True), x),
    "GeluExact": lambda b, node, x: b.emit(activations.Gelu(False), x),
    "_FusedHardSwish": lambda b, node, x: b.emit(activations.HardSwish(), x),
    "_MklSwish": lambda b, node, x: x * b.sigmoid(x),
}
UNARY_STEPS = {
    "Abs", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Ceil", "Cos", "Cosh", "Elu", "Exp", "Expm1", "Floor",
    "Inv", "Log", "Log1p", "Neg", "Reciprocal", "Relu", "Relu6", "Rint", "Round", "Rsqrt", "Selu", "Sigmoid", "Sin",
    "Sinh", "Sqrt", "Square", "Tan", "Tanh",
}  # fmt: skip
OPERAND_COUNTS = {"BiasAdd": 1, "Add": 1, "FusedBatchNorm": 4}


def _activated(b: Builder, node: Node, name: str, x: Array) -> Array:
    if name not in ACTIVATIONS:
        raise Unsupported(f"the fused step {name!r} is unknown; convert the graph from before it was optimised")
    return ACTIVATIONS[name](b, node, x)


@converts("_UnaryOpsComposition")
def ConvertUnaryOpsCompositionOperator(b: Builder, node: Node, x: Array) -> Array:
    for step in node.attr("op_names"):
        require(step in UNARY_STEPS, f"{step!r} is not a function of one operand")
        x = convert_as(step, b, with_op(node, step), x)
    return x


@converts("_FusedConv2D", "_FusedDepthwiseConv2dNative", "_FusedMatMul")
def ConvertFusedLayerOperator(b: Builder, node: Node, x: Array, weights: Array, *operands: Array) -> Array:
    steps = node.attr("fused_ops")
    if node.attr("filter_format", "HWIO") != "HWIO":
        raise Unsupported(f"the filter format {node.attr('filter_format')} is not supported")
    if node.op == "_FusedMatMul":
        y = b.matmul(x, weights, node.attr("transpose_a"), node.attr("transpose_b"))
    else:
        y = to_channels_last(b, node, convert_as(node.op.removeprefix("_Fused"), b, node, x, weights))
    remaining = list(operands)
    for step in steps:
        own = [remaining.pop(0) for _ in range(OPERAND_COUNTS.get(step, 0))]
        if step == "BiasAdd":
            y = y + own[0]
        elif step == "Add":
            y = y + to_channels_last(b, node, own[0])
        elif step == "FusedBatchNorm":
            gamma, beta, mean, variance = own
            scale = gamma * b.rsqrt(variance + node.attr("epsilon"))
            y = y * scale + (beta - mean * scale)
        else:
            y = _activated(b, node, step, y)
    require(not remaining, f"there are more operands than {steps} needs")
    return from_channels_last(b, node, y)


@converts("_FusedBatchNormEx")
def ConvertFusedBatchNormExOperator(b: Builder, node: Node, *inputs: Array) -> Sequence[Array]:
    y, *statistics = converter_map()["FusedBatchNormV3"](b, node, *inputs[:5])
    return [_activated(b, node, node.attr("activation_mode"), sum(inputs[5:], y)), *statistics]


@converts("FusedPadConv2D")
def ConvertFusedPadConvOperator(b: Builder, node: Node, x: Array, paddings: Array, filters: Array) -> Array:
    x = b.emit(slicing.MirrorPad(node.attr("mode").lower()), x, b.vector(paddings))
    return convert_as("Conv2D", b, node, x, filters)


@converts("FusedResizeAndPadConv2D")
def ConvertFusedResizeAndPadConvOperator(b: Builder, node: Node, x: Array, size: Array, *others: Array) -> Array:
    resized = b.emit(image.ResizeBilinear(node.attr("resize_align_corners")), b.cast(x, float32), size)
    return ConvertFusedPadConvOperator(b, node, b.cast(resized, x.dtype), *others)
