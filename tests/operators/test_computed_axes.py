"""Axes and block shapes that are inputs."""

import pytest
import tensorflow as tf

import toco_py
from operators.rows import Row, i32, i64, raw, table
from oracle import Case, floats, ints

X = floats(2, 4, 6)


def along(function, x=X, axes=(1, -1, 0)):
    shapes = [[None] * x.ndim, i32(axes[0]).shape]
    return Row(function, x, i32(axes[0]), shapes=shapes, also=[[x, i32(axis)] for axis in axes[1:]])


def blocks(x, block, paddings):
    batches = tf.space_to_batch(x, block, paddings)
    return batches, tf.batch_to_space(batches + 1, block, paddings)


def sparse_sums(x, axis):
    return [tf.sparse.reduce_sum(tf.sparse.from_dense(x), axis, keep) for keep in (False, True)]


def gradient_of_tensorflow_2_10(gradient, x):
    axes = raw.BroadcastGradientArgs(s0=tf.shape(x), s1=tf.shape(gradient))[0]
    return tf.reshape(tf.reduce_sum(gradient, axes), tf.shape(x))


test_axis = table(
    {
        "parts": along(
            lambda x, axis: [
                tf.split(x, 2, axis),
                tf.split(x, [1, -1], axis),
                tf.concat([x, tf.split(x, 2, axis)[1]], axis),
                raw.ConcatOffset(concat_dim=axis, shape=[tf.shape(x)] * 2),
            ]
        ),
        "gather": along(lambda x, axis: [tf.gather(x, at, axis=axis) for at in (1, [1, 0, 1], [[1], [0]])]),
        "batched gather": along(
            lambda x, axis: raw.GatherV2(params=x, indices=[[3, 1, 1], [0, 2, 3]], axis=axis, batch_dims=1), X, (1, 2)
        ),
        "scans": along(lambda x, axis: [tf.cumsum(x, axis, True), tf.math.cumprod(x, axis, reverse=True)]),
        "reductions": along(
            lambda x, axis: [
                *(f(x, axis) for f in (tf.argmax, tf.reduce_mean, tf.math.reduce_euclidean_norm)),
                tf.reduce_any(x > 1, axis),
            ]
        ),
        "several axes": along(
            lambda x, axes: [tf.reduce_mean(x, axes), tf.reduce_mean(x, axes, True), tf.roll(x, [1, -7], axes)],
            ints(2, 3, 1, 5, high=30),
            ([0, 3], [-1, 1], [2, 0]),
        ),
        "new axis": along(tf.expand_dims, X, (0, 3, -2, -4)),
        "unique": along(lambda x, axis: raw.UniqueV2(x=x, axis=axis[None]), ints(3, 4, low=0, high=2), (0, 1)),
        "sparse": along(sparse_sums, X.clip(0)),
        "blocks": Row(
            blocks,
            floats(2, 4, 5, 3),
            i64([2, 3]),
            i32([[0, 0], [1, 0]]),
            shapes=[[None] * 4, [2], [2, 2]],
            also=[[floats(1, 3, 2, 1), i64([4, 1]), i32([[0, 1], [0, 0]])]],
        ),
        "any number of axes": Row(
            gradient_of_tensorflow_2_10, X, floats(4, 1), also=[[X, X[0]], [floats(1, 4, 6), floats(1, 6)]]
        ),
    }
)


def test_a_rank_that_depends_on_the_data_is_refused():
    case = Case(lambda x, axes: tf.tanh(tf.reduce_sum(x, axes)), X, i32([0]), shapes=[X.shape, [None]])
    with pytest.raises(toco_py.ConversionError, match=r"Tanh.*unknown number of axes.*--freeze"):
        case.convert()


def test_ranks_are_told_from_axes_and_shapes():
    def function(x, axis, shape):
        return tf.cumsum(x, axis), raw.BroadcastGradientArgs(s0=shape, s1=[3, 2])

    Case(function, X, i32(1), i32([4, 1, 2]), shapes=[X.shape, None, None]).check([X, i32(0), i32([3, 2])])
