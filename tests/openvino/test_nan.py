"""A NaN reaches the graph's own test for it, and a graph without such a test pays nothing."""

import numpy as np
import pytest
import tensorflow as tf

from oracle import Case, check, floats, op_names

ON = ["openvino"]
HOLES = floats(1, 4, 4, 19)
HOLES[0, 1, 1, 3] = HOLES[0, 0, 0, 0] = HOLES[0, 3, 3, 18] = np.nan

STEPS = {
    "relu": tf.nn.relu,
    "relu6": tf.nn.relu6,
    "clip": lambda x: tf.clip_by_value(x, -0.5, 0.7) * 2,
    "maximum": lambda x: tf.maximum(x, x[:, ::-1]),
    "minimum": lambda x: tf.minimum(x, x[:, ::-1]),
    "extremes": lambda x: tf.reduce_max(x, 3) + tf.reduce_min(x, 1)[..., :4],
    "segments": lambda x: tf.math.unsorted_segment_max(x[0], [0, 0, 1, 1], 2),
    "softmax": tf.nn.softmax,
    "masked softmax": lambda x: tf.nn.log_softmax(tf.where(x[..., :1] > 0, x, -np.inf)),
    "fake quantisation": tf.quantization.fake_quant_with_min_max_args,
    "resize": lambda x: tf.image.resize(x, [7, 7]),
    "a branch": lambda x: tf.cond(x[0, 2, 2, 2] < 9, lambda: tf.nn.relu(x), lambda: x),
    "a loop": lambda x: tf.while_loop(
        lambda i, y, z: i < x[0, 2, 2, 2] * 0 + 2, lambda i, y, z: [i + 1, z, tf.nn.relu(z)], [0.0, x, x]
    )[1],
}


@pytest.mark.parametrize("name", STEPS)
def test_a_missing_value_is_filled_in(name):
    check(lambda x: tf.where(tf.math.is_nan(y := STEPS[name](x)), 7.0, y), HOLES, on=ON)


@pytest.mark.parametrize("test", [tf.math.is_finite, tf.math.is_inf, lambda y: tf.equal(y, y)])
def test_every_spelling_of_the_test_counts(test):
    check(lambda x: test(tf.reduce_max(tf.nn.relu6(x[..., :1]), 1)), HOLES, on=ON)


def test_only_what_leads_to_a_test_is_repaired():
    def function(x):
        filled = tf.where(tf.math.is_nan(x), 0.0, x)
        return tf.reduce_logsumexp(tf.nn.relu(filled), -1)

    assert op_names(Case(function, HOLES).check(on=ON)).count("NotEqual") == 1
