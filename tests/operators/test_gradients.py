"""Models that return derivatives."""

import tensorflow as tf

from operators.rows import Row, i32, raw, table
from oracle import floats, ints


def derivative(function):
    return lambda *inputs: tf.gradients(tf.sin(function(*inputs)), inputs)


def of_positive(function):
    return lambda x: function(tf.abs(x) + 0.5)


def batch_norm(x, gamma, mean, variance):
    operands = {"y_backprop": x * x, "x": x, "scale": gamma, "reserve_space_1": mean, "reserve_space_2": variance}
    results = [
        raw.FusedBatchNormGrad(**operands, is_training=False),
        raw.FusedBatchNormGradV2(**operands, is_training=False),
        raw.FusedBatchNormGradV3(**operands, reserve_space_3=mean, is_training=False),
    ]
    return [tuple(result[:3]) for result in results]


def normalized(x):
    return tf.compat.v1.nn.fused_batch_norm(x, *(floats(4, seed=n) ** 2 for n in range(4)), is_training=False)[0]


SMOOTH = [tf.nn.elu, tf.nn.selu, tf.nn.softplus, tf.nn.softsign, tf.sigmoid, tf.tanh]
KINKED = [tf.nn.relu, tf.nn.relu6, tf.nn.leaky_relu]
POWERS = [of_positive(function) for function in (tf.sqrt, tf.math.rsqrt, tf.math.reciprocal)]
TIED = ints(2, 5, 6, 2, low=0, high=3, dtype="float32")

test_gradient = table(
    {
        "elementwise": Row(lambda x: [derivative(f)(x) for f in SMOOTH + KINKED + POWERS], floats(3, 9) * 4),
        "bias": Row(derivative(tf.nn.bias_add), floats(2, 3, 4), floats(4)),
        "broadcast": Row(derivative(tf.multiply), floats(2, 1, 4), floats(3, 1)),
        "repeated axes": Row(
            lambda x, y: raw.BroadcastGradientArgs(s0=x, s1=y),
            i32([2, 1, 1]),
            i32([3, 1]),
            shapes=[[3], [2]],
            also=[[i32([1, 1, 3]), i32([1, 3])], [i32([1, 1, 1]), i32([1, 1])]],
        ),
        "computed axes": Row(
            lambda x, axes: [f(x, axes, keepdims=True) for f in (tf.reduce_mean, tf.reduce_max)],
            floats(2, 3, 4),
            i32([0, -1]),
            also=[[floats(2, 3, 4), i32([])]],
        ),
        "batch norm": Row(batch_norm, floats(2, 3, 3, 4), floats(4), floats(4), floats(4) ** 2),
        "through batch norm": Row(derivative(normalized), floats(2, 3, 3, 4), shapes=[[None, None, None, 4]]),
        "slice": Row(derivative(lambda x: x[1, None, ::-2]), floats(3, 5, 2)),
        "average": Row(derivative(lambda x: tf.nn.avg_pool2d(x, 3, 2, "SAME")), floats(2, 5, 6, 2)),
        "maximum": Row(derivative(lambda x: tf.nn.max_pool2d(x, 3, 2, "SAME")), TIED),
    }
)
