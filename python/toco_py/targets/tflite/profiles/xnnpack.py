"""What XNNPACK, LiteRT's default delegate on a CPU, takes."""

from __future__ import annotations

from toco_py.ir import dims, dtypes
from toco_py.ir.model import Array
from toco_py.targets.tflite.accelerator import Accelerator
from toco_py.targets.tflite.builtin import Builtin
from toco_py.targets.tflite.tuning.xnnpack import MAX_CONCATENATED

MAX_RANK = 6
MIN_SCALE_RATIO, MAX_SCALE_RATIO = 2.0**-10, 2.0**8

QUANTIZED = frozenset(
    """ADD BATCH_MATMUL CONCATENATION CONV_2D DEPTH_TO_SPACE DEPTHWISE_CONV_2D DEQUANTIZE ELU EXPAND_DIMS
    FULLY_CONNECTED LEAKY_RELU LOGISTIC MAX_POOL_2D MEAN MUL PAD QUANTIZE REDUCE_MAX REDUCE_MIN RESHAPE
    RESIZE_BILINEAR SLICE SPACE_TO_DEPTH STRIDED_SLICE SUB SUM TANH TRANSPOSE TRANSPOSE_CONV""".split()  # noqa: SIM905
)
FLOAT_ONLY = frozenset(
    """ABS AVERAGE_POOL_2D CEIL COS DIV EXP FLOOR GELU HARD_SWISH LOG MAXIMUM MINIMUM NEG PRELU RELU RELU6
    RELU_N1_TO_1 ROUND RSQRT SIN SOFTMAX SQRT SQUARE SQUARED_DIFFERENCE""".split()  # noqa: SIM905
)
CONSTANT_OPERANDS = {
    **dict.fromkeys(["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"], slice(1, None)),
    **dict.fromkeys(["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "PAD", "RESHAPE", "TRANSPOSE"], slice(1, None)),
    **dict.fromkeys(["SLICE", "STRIDED_SLICE", "RESIZE_BILINEAR", "EXPAND_DIMS"], slice(1, None)),
    "TRANSPOSE_CONV": slice(0, 2),
}


def _refusal(operator: Builtin, dequantized: set[Array]) -> str:
    code, inputs = operator.code, operator.operands
    if code not in QUANTIZED and code not in FLOAT_ONLY:
        return "it has no such operator"
    (y,) = operator.outputs
    is_quantized = y.quantization is not None and y.dtype.itemsize == 1
    if y.dtype != dtypes.float32 and not (is_quantized and code in QUANTIZED):
        return f"it does not compute this in {dtypes.name(y.dtype)}"
    if any(x.rank > MAX_RANK for x in (*inputs, y)):
        return f"the rank is above {MAX_RANK}"
    if any(not x.constant and x not in dequantized for x in inputs[CONSTANT_OPERANDS.get(code, slice(0))]):
        return "its weights, shape or bounds are not constant"
    if any(0 in x.shape for x in (*inputs[:1], y)):
        return "it is empty"
    return _refused_attributes(operator)


def _refused_attributes(operator: Builtin) -> str:
    code, inputs, (y,) = operator.code, operator.operands, operator.outputs
    strides = [operator.int_option(f"stride_{axis}") for axis in "hw"]
    if code == "STRIDED_SLICE" and (inputs[3].value != 1).any():
        return "it has a stride other than 1"
    if code == "CONCATENATION" and len(inputs) > MAX_CONCATENATED:
        return "it has too many parts"
    if code == "DEPTHWISE_CONV_2D" and inputs[0].dtype != inputs[1].dtype:
        return "it has int8 weights and float data"
    if code == "DEQUANTIZE" and inputs[0].dtype == dtypes.float16 and not inputs[0].constant:
        return "it widens only constants from float16"
    if code.endswith("POOL_2D") or code == "TRANSPOSE_CONV":
        sides = [operator.int_option(f"filter_{side}") for side in ("height", "width")]
        window = dims.static(inputs[1].shape[1:3]) if code == "TRANSPOSE_CONV" else sides
        if any(stride > size for stride, size in zip(strides, window or ())):
            return "a stride is larger than the window"
    if code == "BATCH_MATMUL" and inputs[1].quantization and inputs[1].quantization.zero_point.any():
        return "the zero point of its second operand is not 0"
    if code == "LEAKY_RELU" and operator.options["alpha"] == 0:
        return "its slope is 0"
    if code in ("ADD", "SUB") and y.quantization:
        ratios = [x.quantization.scale.item() / y.quantization.scale.item() for x in inputs if x.quantization]
        if not all(MIN_SCALE_RATIO <= ratio < MAX_SCALE_RATIO for ratio in ratios):
            return "the scales of an operand and of the result are too far apart"
    return ""


XNNPACK = Accelerator("XNNPACK", _refusal)
