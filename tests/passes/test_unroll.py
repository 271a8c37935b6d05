"""Loops of known length become straight lines of operators."""

import numpy as np
import pytest
import tensorflow as tf

from oracle import check, floats, op_names
from toco_py.passes.unroll import MAX_TRIPS

WEIGHTS = floats(64, 64) / 8


def recur(xs, reverse=False):
    return tf.scan(lambda state, x: tf.tanh(state @ WEIGHTS + x), xs, tf.ones(xs.shape[1:]), reverse=reverse)


def count_to(limit, x):
    return tf.while_loop(lambda i, _: i < limit, lambda i, y: (i + 1, tf.sin(y)), (0, x))[1]


def some_rows(x):
    rows = tf.TensorArray(tf.float32, 7, element_shape=x.shape)
    return tf.while_loop(lambda i, _: i < 6, lambda i, r: (i + 2, r.write(i, x * 2)), (1, rows))[1].stack()


def reads_what_it_wrote(x):
    rows = tf.TensorArray(tf.float32, 4, element_shape=x.shape, clear_after_read=False).write(0, x)
    return tf.while_loop(lambda i, _: i < 4, lambda i, r: (i + 1, r.write(i, r.read(i - 1) * x)), (1, rows))[1].stack()


def triangle(x):
    return tf.while_loop(lambda i, _: i < 4, lambda i, y: (i + 1, count_to(i, y) + 1), (0, x))[1]


def growing(x):
    step = lambda y: [tf.concat([y, y[-1:] * 2], 0)]  # noqa: E731
    return tf.while_loop(lambda y: tf.shape(y)[0] < 6, step, [x], [tf.TensorShape([None, 3])])


@pytest.mark.parametrize("function", [some_rows, reads_what_it_wrote, triangle, growing])
def test_loops_of_known_length_are_unrolled(function):
    assert not {"While", "UpdateSlice", "Gather"} & set(op_names(check(function, floats(2, 3), device="GPU")))


@pytest.mark.parametrize("reverse", [False, True])
def test_trips_share_their_weights_and_layers_pass_rows_on(reverse):
    result = check(lambda xs: recur(recur(xs), reverse), floats(20, 2, 64), device="GPU")
    names = op_names(result)
    assert "While" not in names and names.count("Slice") == 20
    assert len(result.to_bytes()) < 4 * WEIGHTS.nbytes


def test_other_loops_stay():
    assert "While" in op_names(check(lambda x: count_to(MAX_TRIPS + 1, x), floats(3), device="GPU"))
    assert "While" in op_names(check(count_to, np.int32(3), floats(3), device="GPU"))
