import numpy as np
import pytest
import tensorflow as tf

from oracle import Case, check, floats
from toco_py.ops.activations import core_op
from toco_py.ops.linear import Dense

X = floats(2, 6, 8)


def dense(x, seed):
    return tf.tensordot(x, floats(8, 8, seed=seed) / 3, 1) + floats(8, seed=seed)


def block(x):
    def heads(y):
        return tf.transpose(tf.reshape(y, [-1, 6, 2, 4]), [0, 2, 1, 3])

    q, k, v = (heads(dense(x, seed)) for seed in range(3))
    mixed = tf.nn.softmax(tf.matmul(q, k, transpose_b=True) + floats(6, 6)) @ v
    x += dense(tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), [-1, 6, 8]), 3)
    mean, variance = tf.nn.moments(x, [-1], keepdims=True)
    return x + dense(tf.nn.relu(dense((x - mean) * tf.math.rsqrt(variance + 1e-5), 4)), 5)


def rows_of_layers(function):
    operators = Case(function, X[:1]).convert().model[0].graph.operators
    return sorted(o.outputs[0].static_size() // 8 for o in operators if isinstance(core_op(o), Dense))


@pytest.mark.parametrize("index", [np.s_[:, 0], np.s_[:, -1], np.s_[:, 2:4], np.s_[1], np.s_[..., :3]])
@pytest.mark.parametrize("batch", [2, None])
def test_the_result_is_kept(index, batch):
    check(lambda x: block(x)[index], X, shapes=[[batch, 6, 8]])


def test_only_keys_and_values_are_computed_for_every_token():
    assert rows_of_layers(lambda x: block(x)[:, 0]) == [1, 1, 1, 1, 6, 6]


@pytest.mark.parametrize(
    "readers", [lambda y: (y[:, 0], y), lambda y: (y[:, 0], y[:, 1]), lambda y: tf.nn.softmax(y, 1)[:, 0]]
)
def test_rows_that_something_else_reads_are_computed(readers):
    assert rows_of_layers(lambda x: readers(block(x))) == [6] * 6
    check(lambda x: readers(block(x)), X)
