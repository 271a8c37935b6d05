import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.ops import gen_array_ops as gen_array
from tensorflow.python.ops import gen_image_ops as gen_image
from tensorflow.python.ops import gen_math_ops as gen_math
from tensorflow.python.ops import gen_nn_ops as gen_nn

from oracle import TFLITE, Case, check, floats, run

raw = tf.raw_ops
X, WINDOW = floats(2, 6, 6, 3) * 3, {"ksize": [1, 2, 2, 1], "strides": [1, 2, 2, 1], "padding": "SAME"}


@pytest.mark.parametrize("dtype", [tf.quint8, tf.qint8, tf.qint16])
@pytest.mark.parametrize(
    "attributes",
    [
        {"mode": "MIN_COMBINED"},
        {"mode": "MIN_FIRST"},
        {"mode": "SCALED"},
        {"mode": "SCALED", "narrow_range": True, "axis": 3},
    ],
)
def test_quantize_then_dequantize(dtype, attributes):
    def round_trip(x, low, high):
        stored, low, high = raw.QuantizeV2(input=x, min_range=low, max_range=high, T=dtype, **attributes)
        return raw.Dequantize(input=stored, min_range=low, max_range=high, **attributes), low, high

    ends = ([-4, -1, 1], [5, 3, 2]) if "axis" in attributes else (-4.1, 5.3)
    check(round_trip, X, *map(np.float32, ends))


def quantized(x):
    return tf.quantization.quantize(x, tf.reduce_min(x), tf.reduce_max(x), tf.quint8, mode="MIN_FIRST")


def binary(op, x, y, **attributes):
    (x, *of_x), (y, *of_y) = quantized(x), quantized(y)
    return op(x, y, *of_x, *of_y, **attributes)


def narrowed(wide):
    wanted = raw.RequantizationRange(input=wide[0], input_min=wide[1], input_max=wide[2])
    return gen_math.requantize(*wide, *wanted, out_type=tf.quint8)


OPERATORS = {
    "conv": lambda x: narrowed(binary(gen_nn.quantized_conv2d, x, floats(3, 3, 3, 4), strides=[1] * 4, padding="SAME")),
    "matmul": lambda x: narrowed(binary(gen_math.quantized_mat_mul, x[0, 0], floats(5, 3), transpose_b=True)),
    "mul": lambda x: narrowed(binary(gen_math.quantized_mul, x, floats(3))),
    "add": lambda x: narrowed(binary(gen_math.quantized_add, x, floats(3))),
    "bias": lambda x: gen_math.quantize_down_and_shrink_range(
        *binary(gen_nn.quantized_bias_add, x, floats(3), out_type=tf.qint32), out_type=tf.quint8
    ),
    "relu": lambda x: gen_nn.quantized_relu(*quantized(x)),
    "relu6": lambda x: gen_nn.quantized_relu6(*quantized(x)),
    "max pool": lambda x: gen_nn.quantized_max_pool(*quantized(x), **WINDOW),
    "average pool": lambda x: gen_nn.quantized_avg_pool(*quantized(x), **WINDOW),
    "reshape": lambda x: gen_array.quantized_reshape((q := quantized(x))[0], [4, -1], *q[1:]),
    "resize": lambda x: gen_image.quantized_resize_bilinear((q := quantized(x))[0], [12, 12], *q[1:]),
    "concat": lambda x: gen_array.quantized_concat(3, *zip(quantized(x), quantized(x * 0.3 + 1))),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_within_one_step_of_tensorflow(name):
    case = Case(lambda x: tf.quantization.dequantize(*OPERATORS[name](x), mode="MIN_FIRST"), X)
    (want,), result = case.expected([X]), case.convert()
    step = np.diff(np.unique(want)).min()
    for runtime in TFLITE:
        errors = np.abs(run(result, runtime, [[X]])[0][0] - want) / step
        assert errors.max() < 1.02
        assert np.median(errors) < 0.02


def test_quantized_dropout_at_a_keep_rate_of_one_keeps_everything():
    def mask(keep):
        def real(wide):
            return tf.quantization.dequantize(*narrowed(wide), mode="MIN_FIRST")

        uniform = real(binary(gen_math.quantized_mul, tf.random.uniform([5000]), tf.constant(1.0)))
        return tf.floor(real(binary(gen_math.quantized_add, keep, uniform)))

    [[kept]] = run(Case(mask, np.float32(1)).convert(), "interpreter", [[np.float32(1)]])
    assert (kept != 1).sum() <= 1  # float32 itself rounds the sum up to 2 once in 2 ** 24
