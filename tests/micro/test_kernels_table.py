"""Holds the table of kernels against the real interpreter, operator by operator and type by type."""

import math

import numpy as np
import pytest
import tensorflow as tf

import runtimes
from microcontrollers import builtins, decibels, dense, quantized
from oracle import Case, floats
from toco_py.interpreter import Interpreter
from toco_py.ir.dtypes import int32
from toco_py.ir.model import Array, Graph, Operator, Quantization, Signature
from toco_py.ops import activations, elementwise, slicing
from toco_py.ops.quantization import Requantize
from toco_py.passes.editor import constant
from toco_py.targets.tflite.emit.selection import select_builtins
from toco_py.targets.tflite.file.model_file import TFLiteFile
from toco_py.targets.tflite.profiles.micro_kernels import KERNELS

X, ROW, MASK = (2, 4, 4, 8), (8,), "mask"  # operands: a tuple is the shape of data, and a list is a constant
WINDOW = ((2, 2), (2, 2), "SAME")
ATTRIBUTES_AND_OPERANDS = {
    "ARG_MAX": ((1, int32), [X]),
    "ARG_MIN": ((3, int32), [X]),
    "AVERAGE_POOL_2D": (WINDOW, [X]),
    "BATCH_MATMUL": ((False, True), [X, (4, 8)]),
    "BATCH_TO_SPACE_ND": (((2, 1),), [X, [[1, 0], [0, 1]]]),
    "BROADCAST_TO": ((), [(4, 1, 8), list(X)]),
    "CAST": ((int32,), [X]),
    "CONCATENATION": ((2,), [X, X]),
    "CUMSUM": ((1, True, True), [X]),
    "DEPTH_TO_SPACE": ((2,), [X]),
    "DYNAMIC_UPDATE_SLICE": ((), [X, (1, 2, 3, 4), [1, 2, 0, 3]]),
    "GATHER": ((2, 0), [X, [3, 0]]),
    "GATHER_ND": ((), [X, [[1, 3], [0, 0]]]),
    "LEAKY_RELU": ((0.3,), [X]),
    "MAX_POOL_2D": (WINDOW, [X]),
    "MIRROR_PAD": (("reflect",), [X, [[0, 0], [1, 2], [0, 1], [0, 0]]]),
    "PADV2": ((), [X, [[0, 0], [1, 2], [0, 1], [1, 0]], ()]),
    "RELU": ((0.0, math.inf), [X]),
    "RELU6": ((0.0, 6.0), [X]),
    "RESHAPE": ((), [X, [4, 64]]),
    "RESIZE_BILINEAR": ((False, True), [X, [7, 5]]),
    "RESIZE_NEAREST_NEIGHBOR": ((True, False), [X, [8, 6]]),
    "REVERSE_V2": ((1,), [X]),
    "SELECT_V2": ((), [MASK, X, ROW]),
    "SLICE": ((), [X, [1, 0, 1, 2], [1, 3, 2, 5]]),
    "SPACE_TO_DEPTH": ((2,), [X]),
    "STRIDED_SLICE": (((1, 2, -1, 3),), [X, [0, 1, 3, 0], [2, 4, 0, 8]]),
    "TRANSPOSE": (((2, 0, 3, 1),), [X]),
    **dict.fromkeys(["DEQUANTIZE", "QUANTIZE"], ((), (X,))),
    **dict.fromkeys(["SOFTMAX", "LOG_SOFTMAX"], ((3,), (X,))),
    **dict.fromkeys(["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ALL"], (((0, 2), False), (X,))),
}
KINDS = {"PADV2": slicing.Pad, "RELU6": activations.Clamp, "QUANTIZE": Requantize, "DEQUANTIZE": Requantize}
WITH_CONSTANTS = {  # these are tested in whole conversions, which give them their weights
    "CONV_2D": lambda x: tf.nn.conv2d(x, floats(3, 3, 4, 6), 2, "SAME"),
    "DEPTHWISE_CONV_2D": lambda x: tf.nn.depthwise_conv2d(x, floats(3, 3, 8, 2), [1] * 4, "SAME", dilations=[1, 2]),
    "FULLY_CONNECTED": lambda x: dense(x, 5),
    "TRANSPOSE_CONV": lambda x: tf.nn.conv2d_transpose(x, floats(3, 3, 2, 8), [2, 8, 7, 2], 2),
    "PAD": lambda x: tf.pad(x, [[0, 0], [1, 0], [0, 2], [0, 0]]),
    "PACK": lambda x: tf.concat([x[:, at % 4] for at in range(11)], 1),
}
TESTED_ELSEWHERE = {"UNIDIRECTIONAL_SEQUENCE_LSTM", "SVDF"}
# The range of a quantised result, where it differs from the operands'.
RANGES = {
    **dict.fromkeys(["ADD", "SUB", "MUL", "SUM", "BATCH_MATMUL", "SQUARED_DIFFERENCE"], (-20, 40)),
    **dict.fromkeys(["ABS", "RELU", "RELU6", "LEAKY_RELU", "PRELU", "ELU", "MEAN", "QUANTIZE", "RSQRT"], (-3, 3.5)),
    **dict.fromkeys(["LOGISTIC", "SOFTMAX"], (0, 1)),
    "TANH": (-1, 1),
    "LOG_SOFTMAX": (-255 / 16, 1 / 16),
}
UNUSED = {("CUMSUM", "qint8"), ("DIV", "qint8")}  # they run, but not with every scale
UNUSED.add(("SQUARED_DIFFERENCE", "qint16"))  # LiteRT, in which users try the file, gets it wrong


def tensor(type_name, shape, low=-4.0, high=4.0):
    x = Array(np.dtype(type_name.removeprefix("q")), shape)
    if type_name in ("qint16", "qint32"):
        x.quantization = Quantization(np.float32([max(-low, high) / 2**15]), np.array([0]))
    elif type_name.startswith("q"):
        step = (high - low) / 256
        x.quantization = Quantization(np.float32([step]), np.array([round(-low / step) + np.iinfo(x.dtype).min]))
    return x


def values_for(x, code, seed):
    real = np.random.default_rng(seed).uniform(0.3 if code in ("LOG", "SQRT", "RSQRT") else -3, 3, x.shape)
    if x.quantization:
        return x.quantization.stored(real, x.dtype)
    whole = np.abs(real) * 9 + 1 if x.dtype.kind == "u" else np.copysign(np.abs(real) * 9 + 1, real)
    return np.asarray(real > -2 if x.dtype == bool else real if x.dtype.kind == "f" else whole).astype(x.dtype)


def works(code, type_name, folder):
    kind = KINDS.get(code) or KERNELS[code].kind
    usual = [X, ROW] if issubclass(kind, elementwise.Binary) else [X]
    attributes, given = ATTRIBUTES_AND_OPERANDS.get(code, ((), usual))
    op = kind(*attributes)
    operands = [
        constant(each) if isinstance(each, list) else tensor("bool", X) if each == MASK else tensor(type_name, each)
        for each in given
    ]
    dtype, shape = op.infer(*operands)
    keeps_type = dtype == operands[op.data][0].dtype and code != "CAST"
    result_type = {"QUANTIZE": "qint8", "DEQUANTIZE": "float32"}.get(code, type_name if keeps_type else dtype.name)
    y = tensor(result_type, shape, *RANGES.get(code, ()))
    graph = Graph([x for x in operands if not x.constant], [y], [Operator(op, operands, [y], "")])
    file = TFLiteFile(select_builtins([Signature("main", graph, [], [])]), None)
    assert code in file.operator_counts()
    with (folder / "model.tflite").open("wb") as stream:
        file.write([stream])
    feed = [values_for(x, code, seed) for seed, x in enumerate(graph.inputs)]
    try:
        ((got,),) = runtimes.run("micro", folder / "model.tflite", [feed])
    except RuntimeError:
        return False
    (want,) = Interpreter().run(graph, feed)
    if code == "CAST":  # of a quantised tensor, it gives the stored values
        want = feed[0].astype(int32)
    steps = {"qint8": 2, "qint16": 100}.get(result_type, 0)
    return np.allclose(got.astype(float), want.astype(float), 1e-4, steps or 1e-5)


@pytest.mark.parametrize("code", sorted(KERNELS.keys() - WITH_CONSTANTS.keys() - TESTED_ELSEWHERE))
def test_a_kernel_takes_its_types(code, tmp_path):
    assert [name for name in sorted(KERNELS[code].types) if not works(code, name, tmp_path)] == []


@pytest.mark.parametrize(
    "code", sorted(code for code, kernel in KERNELS.items() if "float32" in kernel.types and kernel.kind)
)
def test_no_quantised_kernel_is_overlooked(code, tmp_path):
    missing = sorted({"qint8", "qint16"} - KERNELS[code].types) if code not in TESTED_ELSEWHERE else []
    assert [name for name in missing if (code, name) not in UNUSED and works(code, name, tmp_path)] == []


def test_relu6_loads_but_does_not_rescale(tmp_path):
    assert not works("RELU6", "qint8", tmp_path)


@pytest.mark.parametrize("code", WITH_CONSTANTS)
@pytest.mark.parametrize(("kind", "least"), [("FLOAT", 100), ("INT8", 28), ("INT16", 38)])
def test_a_kernel_with_constants(code, kind, least):
    case = Case(WITH_CONSTANTS[code], floats(*X))
    conversion = case.convert(device="MICRO") if kind == "FLOAT" else quantized(case, kind)
    assert code in builtins(conversion) and "DEQUANTIZE" not in builtins(conversion)
    assert decibels(case, conversion) > least
