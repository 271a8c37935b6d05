"""What LiteRT's 8-bit kernels ask of their operands."""

from __future__ import annotations

from toco_py.ir.model import Operator
from toco_py.ops import activations, blocks, elementwise, image, indexing, linear, reductions, shapes, slicing
from toco_py.ops.activations import core_op
from toco_py.ops.quantization import FakeQuant
from toco_py.options import Options
from toco_py.quantize.kernels import FREE, SAME, IntegerKernels
from toco_py.quantize.scales import QuantParams
from toco_py.targets.tflite.file.min_runtime import is_older
from toco_py.targets.tflite.file.versions import FIRST_WITH_PER_CHANNEL_DENSE, first_runtime

RULES: dict[type, str | QuantParams] = {
    **dict.fromkeys([linear.Conv, linear.ConvTranspose, linear.Dense, FakeQuant], FREE),
    **dict.fromkeys([elementwise.Add, elementwise.Sub, elementwise.Mul, reductions.Mean, reductions.Sum], FREE),
    **dict.fromkeys([activations.Clamp, activations.LeakyRelu, activations.PRelu, activations.HardSwish], FREE),
    **dict.fromkeys([shapes.Shape, shapes.Reshape, shapes.Squeeze, shapes.ExpandDims, shapes.Transpose], SAME),
    **dict.fromkeys([slicing.Concat, slicing.Slice, slicing.StridedSlice, slicing.Pad, slicing.MirrorPad], SAME),
    **dict.fromkeys([blocks.DepthToSpace, blocks.SpaceToDepth, blocks.SpaceToBatch, blocks.BatchToSpace], SAME),
    **dict.fromkeys([image.MaxPool, image.AvgPool, image.ResizeBilinear, image.ResizeNearest, slicing.Reverse], SAME),
    **dict.fromkeys([indexing.Gather, indexing.GatherNd, elementwise.Maximum, elementwise.Minimum], SAME),
    **dict.fromkeys([reductions.Max, reductions.Min, reductions.ArgMax, reductions.ArgMin, reductions.TopK], SAME),
    shapes.Tile: SAME,
    activations.Sigmoid: QuantParams(1 / 256, 0),
    activations.Softmax: QuantParams(1 / 256, 0),
    activations.Tanh: QuantParams(1 / 128, 128),
    activations.LogSoftmax: QuantParams(1 / 16, 255),
}
INT8_ONLY = [linear.MatMul, activations.Gelu, activations.Elu, elementwise.Abs, elementwise.Exp]
# These kernels exist, but a variance or a logarithm in 8 bits ruins a model, so they are for when float is forbidden.
LAST_RESORT = [elementwise.Rsqrt, elementwise.SquaredDifference, elementwise.Log]
FIRST_WITH_PER_CHANNEL_HYBRID_DENSE = (2, 17, 0)  # earlier runtimes give zeros


def integer_kernels(options: Options) -> IntegerKernels:
    rules = dict(RULES)
    if options.inference_type == "INT8":
        rules |= dict.fromkeys(INT8_ONLY + LAST_RESORT * options.integer_only, FREE)

    def rule(operator: Operator) -> str | QuantParams | None:
        op, inputs = core_op(operator), operator.inputs
        if isinstance(op, linear.Layer) and not (inputs[1].constant and inputs[2].constant):
            return None
        if isinstance(op, linear.Convolution | elementwise.Binary) and max(x.rank for x in inputs) > 4:
            return None
        return rules.get(type(op))

    def is_hybrid(layer: Operator) -> bool:
        op = core_op(layer)
        if isinstance(op, linear.Conv):
            return layer.inputs[0].rank == 4 and (op.groups == 1 or layer.inputs[1].shape[2] == 1)
        return isinstance(op, linear.Dense)

    def per_channel(layer: Operator, has_float_data: bool) -> bool:
        first = FIRST_WITH_PER_CHANNEL_HYBRID_DENSE if has_float_data else FIRST_WITH_PER_CHANNEL_DENSE
        return not (is_older(options, first) and isinstance(core_op(layer), linear.Dense))

    return IntegerKernels(rule, is_hybrid, per_channel, not is_older(options, first_runtime("DEQUANTIZE", 5)))
