"""What LiteRT's integer kernels ask of their operands."""

from __future__ import annotations

import functools

from toco_py.ir.model import Operator
from toco_py.ops import (
    activations,
    blocks,
    control,
    elementwise,
    image,
    indexing,
    linear,
    reductions,
    segments,
    shapes,
    slicing,
    state,
)
from toco_py.ops.activations import core_op
from toco_py.ops.quantization import FakeQuant, Tabulated
from toco_py.options import Options
from toco_py.quantize.kernels import FREE, SAME, IntegerKernels, Rule
from toco_py.quantize.scales import QuantParams
from toco_py.quantize.schemes import Scheme
from toco_py.targets.tflite.file.min_runtime import is_older
from toco_py.targets.tflite.file.versions import FIRST_WITH_PER_CHANNEL_DENSE, first_runtime
from toco_py.targets.tflite.profiles import kernel_times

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
LAST_RESORT = [elementwise.Rsqrt, elementwise.SquaredDifference, elementwise.Log, reductions.Prod]
# Where float is allowed, these are better left in it. Those that rescale are computed on the stored values, as int32.
WITHOUT_FLOAT: dict[type, str] = {
    **dict.fromkeys([elementwise.Select, shapes.BroadcastTo, slicing.UpdateSlice, indexing.Unique], SAME),
    **dict.fromkeys([control.If, control.While, state.ReadVariable, state.AssignVariable], FREE),
    **dict.fromkeys([elementwise.Equal, elementwise.NotEqual, elementwise.Less, elementwise.LessEqual], FREE),
    **dict.fromkeys([Tabulated, elementwise.Div, elementwise.Cast], FREE),
    **dict.fromkeys([reductions.Cumsum, indexing.ScatterNd, segments.SegmentSum], FREE),
}
WITHOUT_INT16 = {
    *(activations.HardSwish, activations.LogSoftmax, activations.Elu, activations.Gelu, activations.PRelu),
    *(elementwise.SquaredDifference, reductions.ArgMax, reductions.ArgMin),
    *(blocks.DepthToSpace, blocks.SpaceToDepth, indexing.Unique),
}
INT16_FRACTION = QuantParams.symmetric16(2**-15)  # of each kernel whose output has fixed parameters
FIRST_WITH_PER_CHANNEL_HYBRID_DENSE = (2, 17, 0)  # earlier runtimes give zeros


def integer_kernels(options: Options) -> IntegerKernels:
    rules = dict(RULES)
    if options.inference_type != "UINT8":
        rules |= dict.fromkeys(INT8_ONLY + LAST_RESORT * options.integer_only, FREE)
    if options.integer_only:
        rules |= WITHOUT_FLOAT
    takes_computed_filters = options.integer_only and options.inference_type != "UINT8"
    widens_per_channel = not is_older(options, first_runtime("DEQUANTIZE", 5))

    def int8_rule(operator: Operator) -> Rule:
        op, inputs = core_op(operator), operator.inputs
        if isinstance(op, linear.Layer) and not (inputs[2].constant and (inputs[1].constant or takes_computed_filters)):
            return None
        if isinstance(op, elementwise.Cast) and inputs[0].dtype.kind not in "biu":
            return None
        if isinstance(op, linear.Convolution | elementwise.Binary) and max(x.rank for x in inputs) > 4:
            return None
        return rules.get(type(op))

    def int16_rule(operator: Operator) -> Rule:
        found = None if type(core_op(operator)) in WITHOUT_INT16 else int8_rule(operator)
        if operator.op == activations.Clamp(-1.0, 1.0):  # unless it is fused
            return None
        if isinstance(operator.op, state.ReadVariable | state.AssignVariable) and options.inference_type != "INT16":
            return None  # all signatures must agree on its type
        return INT16_FRACTION if isinstance(found, QuantParams) else found

    def rule(operator: Operator) -> Rule:
        """Where float is forbidden, an 8-bit kernel stands in for a missing 16-bit one."""
        if options.inference_type != "INT16":
            return int8_rule(operator)
        return int16_rule(operator) or (int8_rule(operator) if options.integer_only else None)

    def is_hybrid(layer: Operator) -> bool:
        """With groups, a convolution needs a scale for each channel."""
        op = core_op(layer)
        if isinstance(op, linear.Conv):
            return layer.inputs[0].rank == 4 and (op.groups == 1 or not options.per_tensor)
        return isinstance(op, linear.Dense)

    def per_channel(layer: Operator, has_float_data: bool) -> bool:
        first = FIRST_WITH_PER_CHANNEL_HYBRID_DENSE if has_float_data else FIRST_WITH_PER_CHANNEL_DENSE
        dense_has_one_scale = options.per_tensor_dense or is_older(options, first)
        return not options.per_tensor and not (dense_has_one_scale and isinstance(core_op(layer), linear.Dense))

    fallbacks = {Scheme.DYNAMIC, Scheme.WEIGHTS, Scheme.FLOAT16, Scheme.FLOAT}
    if options.inference_type == "INT8" and not is_older(options, first_runtime("RSQRT", 3)):
        fallbacks.add(Scheme.INT16)
    return IntegerKernels(
        rule=rule,
        int16_rule=int16_rule,
        fallbacks=frozenset(fallbacks),
        is_hybrid=is_hybrid,
        takes_int4=functools.partial(_takes_int4, options),
        per_channel=per_channel,
        widens_per_channel=widens_per_channel,
        time=kernel_times.time,
        conversion_time=kernel_times.CONVERSION,
    )


def _takes_int4(options: Options, operator: Operator, has_float_data: bool) -> bool:
    """Two weights share a byte, and each row must start with a new one. Convolutions misread them beside int16."""
    if options.weight_bits != 4 and is_older(options, first_runtime("EMBEDDING_LOOKUP", 4)):
        return False  # weights that came with 4 bits fit 8 too
    op = core_op(operator)
    if isinstance(op, indexing.Gather):
        table = operator.inputs[0]
        return table.rank == 2 and op.axis == 0 and table.static_shape[1] % 2 == 0
    if isinstance(op, linear.Dense):
        return operator.inputs[1].static_shape[0] % 2 == 0
    return isinstance(op, linear.Conv) and not has_float_data and options.inference_type == "INT8"
