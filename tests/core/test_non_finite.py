"""In LiteRT, NaN and infinity reach a test for them."""

import numpy as np
import pytest
import tensorflow as tf

from oracle import Case, check, floats, op_names

WEIGHTS = np.abs(floats(1, 1, 4, 4)) / 8
FUNCTIONS = {
    "exp": tf.exp,
    "log of a bounded value": lambda x: tf.math.log(tf.sin(x) * 0.5 + 2),
    "relu of a layer": lambda x: tf.nn.relu(tf.nn.conv2d(x, WEIGHTS, 1, "SAME")),
    "dense": lambda x: tf.reshape(x, [-1, 4]) @ WEIGHTS[0, 0],
    "extremes of two": lambda x: [tf.maximum(x, x[..., ::-1]), tf.minimum(x, x[..., ::-1])],
    "extremes of an axis": lambda x: [tf.reduce_max(x, -1), tf.reduce_min(x, -1)],
    "extremes of nothing": lambda x: [f(x[tf.abs(x - 7) < 1]) for f in (tf.reduce_max, tf.reduce_min)],
    "extremes of segments": lambda x: tf.math.unsorted_segment_max(tf.transpose(x), [0, 0, 1, 1], 2),
    "arithmetic": lambda x: [f(x, x[..., ::-1]) for f in (tf.add, tf.subtract, tf.multiply, tf.divide)],
    "functions": lambda x: [1 / x, tf.math.rsqrt(x), x**3, tf.nn.softsign(x), tf.nn.silu(x), tf.math.log(x) * 0.1 + 1],
    "infinity less infinity": lambda x: 1 / x - 2 / x,
    "logsumexp": lambda x: tf.reduce_logsumexp(x, -1),
    "average pool": lambda x: tf.nn.avg_pool2d(x, [1, 2], [1, 2], "VALID"),
    "max pool": lambda x: tf.nn.max_pool2d(tf.where(tf.math.is_nan(x), 0.0, x), [1, 2], [1, 2], "VALID"),
    "a mask of the lowest float": lambda x: x + tf.cast(x > 1, tf.float32) * tf.float32.min,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_tests_find_what_tensorflow_finds(name):
    x = np.abs(floats(1, 12, 2, 4)) + 0.1
    x[0, :6, 0, 0] = x[0, 6:, 1, 3] = [np.nan, np.inf, -np.inf, 0, 200, -200]
    x[0, 2, 1] = -np.inf

    def tests(x):
        results = tf.nest.flatten(FUNCTIONS[name](x))
        return [test(y) for y in results for test in (tf.math.is_nan, tf.math.is_inf, tf.math.is_finite)]

    check(tests, x, on=["xnnpack", "plain"])


def test_a_network_is_guarded_only_after_its_last_layer():
    """ReLU would need guards of its own, since the GPU's loses NaN."""

    def network(x):
        for _ in range(4):
            x = tf.sigmoid(tf.nn.conv2d(x, WEIGHTS, 1, "SAME"))
        return tf.math.is_finite(x)

    assert op_names(Case(network, floats(1, 3, 3, 4)).convert())[:7] == ["Conv", "Sigmoid"] * 3 + ["Conv"]


def test_a_spectrogram_adds_no_guards():
    assert "NotEqual" not in op_names(Case(lambda x: tf.abs(tf.signal.rfft(tf.exp(x))), floats(256)).convert())


def test_sampling_adds_no_guards():
    names = op_names(Case(lambda x: tf.random.categorical(tf.exp(x) + x, 1), floats(2, 5)).convert())
    assert names[:2] == ["Exp", "Add"] and "NotEqual" not in names
