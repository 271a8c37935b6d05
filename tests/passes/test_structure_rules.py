"""Layers that a graph spells out in arithmetic are recognised, and near misses keep their meaning."""

import numpy as np
import pytest
import tensorflow as tf

from oracle import EVERYWHERE, Case, check, floats, ints, op_names

X, IMAGE = floats(3, 8) * 3, floats(2, 6, 6, 8)
WEIGHTS, OTHER_WEIGHTS, SCALE = floats(8, 12), floats(8, 12, seed=1), floats(8)


def softmax(x, axis=1, peak_axis=1):
    powers = tf.exp(x - tf.reduce_max(x, peak_axis, keepdims=True))
    return powers / tf.reduce_sum(powers, axis, keepdims=True)


def softmax_of_other_peaks(x):
    powers = tf.exp(x - tf.transpose(tf.reduce_max(x, 1, keepdims=True)))
    return powers / tf.reduce_sum(powers, 1, keepdims=True)


def log_softmax(x):
    shifted = x - tf.reduce_max(x, 1, keepdims=True)
    return shifted - tf.math.log(tf.reduce_sum(tf.exp(shifted), 1, keepdims=True))


def pooled(x, divisor, padding="VALID"):
    return tf.nn.depthwise_conv2d(x, np.ones((2, 2, 8, 1), np.float32), [1, 1, 1, 1], padding) / divisor


def padded_pool(x, amount=1):
    padded = tf.pad(x, [[0, 0], [amount, 1], [1, 1], [0, 0]], constant_values=-np.inf)
    return tf.nn.max_pool2d(padded, 3, 2, "VALID")


def gates(x, order=1):
    pairs = zip(tf.split(x @ WEIGHTS, 3, 1), tf.split(x @ OTHER_WEIGHTS, 3, 1)[::order])
    return [tf.tanh(p + q) for p, q in pairs]


def resized_twice(x, first):
    return tf.image.resize(tf.image.resize(x, first), [9, 14])


@pytest.mark.parametrize(
    ("function", "x", "names"),
    [
        (softmax, X, ["Softmax"]),
        (log_softmax, X, ["LogSoftmax"]),
        (lambda x: 1 / (1 + tf.exp(-x)), X, ["Sigmoid"]),
        (lambda x: tf.where(x > 0, x, x * 0.2), X, ["LeakyRelu"]),
        (lambda x: tf.where(x > 0, x, tf.math.expm1(x)), X, ["Elu"]),
        (lambda x: tf.expand_dims(tf.reduce_sum(x, 1) / 8, 1), X, ["Mean"]),
        (lambda x: (x - SCALE) * SCALE[::-1] + SCALE, X, ["Mul", "Add"]),
        (lambda x: tf.not_equal(tf.cast(x > 0, tf.float32), 0), X, ["Less"]),
        (lambda x: tf.where(x > 0, True, False), X, ["Less"]),
        (lambda x: pooled(x, 4), IMAGE, ["AvgPool"]),
        (lambda x: resized_twice(x, [9, 6]), IMAGE, ["ResizeBilinear"]),
        (gates, X, ["Dense", "Dense", "Add", *["Slice", "Tanh"] * 3]),
    ],
)
def test_recognised(function, x, names):
    assert sorted(op_names(check(function, x))) == sorted(names)


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x: softmax(x, peak_axis=0), X),
        (lambda x: softmax_of_other_peaks(x[:, :3]), X),
        (lambda x: 1 / (2 + tf.exp(-x)), X),
        (lambda x: tf.where(x > 1, x, x * 0.2), X),
        (lambda x: tf.reduce_sum(x, 1) / 3, X),
        (lambda x: (x - (SCALE + 1e6)) * SCALE + SCALE, X + np.float32(1e6)),
        (lambda x: tf.not_equal(tf.cast(x, tf.int32), 0), X),
        (lambda x: pooled(x, 4, "SAME"), IMAGE),
        (lambda x: resized_twice(x, [4, 6]), IMAGE),
        (lambda x: gates(x, -1), X),
        (padded_pool, IMAGE - 9),
    ],
)
def test_near_miss(function, x):
    check(function, x)


def test_pool_after_relu_is_padded_with_zeros():
    conversion = check(lambda x: padded_pool(tf.nn.relu(x)), IMAGE)
    assert [each.inputs[2].splat for each in conversion.model[0].graph.operators if each.inputs[2:]] == [0]


@pytest.mark.parametrize("batch", [2, None])
def test_moments_of_groups_are_taken_in_rank_4(batch):
    def moments(x):
        return tf.nn.moments(tf.reshape(x, [-1, 6, 6, 2, 4]), [1, 2, 4], keepdims=True)

    operators = check(moments, IMAGE, shapes=[[batch, 6, 6, 8]]).model[0].graph.operators
    assert max(each.inputs[0].rank for each in operators) == 4


def test_large_integers_are_selected_exactly():
    wide = ints(3, 8, low=-(2**31), high=2**31)
    check(
        lambda x, i: [tf.where(x > 0, i, 7), tf.where((i > 0) & (i < 10**9), 1, i)],
        X,
        wide,
        shapes=[[None, 8]] * 2,
        on=EVERYWHERE,
    )


@pytest.mark.parametrize(("rows", "is_small"), [(64, True), (1, False)])
def test_a_repeated_operand_is_broadcast_unless_it_gives_the_shape(rows, is_small):
    case = Case(lambda x: x - tf.constant(2.0, shape=[64, 64]), floats(rows, 64))
    case.check()
    assert (len(case.convert().to_bytes()) < 4096) == is_small
