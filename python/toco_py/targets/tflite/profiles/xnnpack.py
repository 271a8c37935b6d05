"""What XNNPACK, LiteRT's default delegate on a CPU, takes."""

from __future__ import annotations

from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.targets.tflite.builtin import Builtin
from toco_py.targets.tflite.profiles.profile import Accelerator

MAX_RANK, MAX_CONCATENATED = 6, 5

QUANTIZED = frozenset(
    """ADD CONCATENATION CONV_2D DEPTH_TO_SPACE DEPTHWISE_CONV_2D DEQUANTIZE ELU EXPAND_DIMS FULLY_CONNECTED LEAKY_RELU
    LOGISTIC MAX_POOL_2D MEAN MUL PAD QUANTIZE REDUCE_MAX REDUCE_MIN RESHAPE RESIZE_BILINEAR SLICE SPACE_TO_DEPTH
    STRIDED_SLICE SUB SUM TANH TRANSPOSE TRANSPOSE_CONV""".split()  # noqa: SIM905
)
FLOAT_ONLY = frozenset(
    """ABS AVERAGE_POOL_2D BATCH_MATMUL CEIL COS DIV EXP FLOOR GELU HARD_SWISH LOG MAXIMUM MINIMUM NEG PRELU RELU RELU6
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
    if code == "STRIDED_SLICE" and (inputs[3].value != 1).any():
        return "it has a stride other than 1"
    if code == "CONCATENATION" and len(inputs) > MAX_CONCATENATED:
        return "it has too many parts"
    return ""


XNNPACK = Accelerator("XNNPACK", _refusal)
