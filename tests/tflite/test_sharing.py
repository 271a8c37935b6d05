"""LiteRT's planner must not overwrite a tensor that is still needed, nor keep a size that has changed."""

import numpy as np
import pytest
import tensorflow as tf

from oracle import check, ints

VIEWS = {
    "reshape": lambda y: tf.reshape(y, [-1]),
    "two views": lambda y: tf.reshape(tf.bitcast(y, tf.int32), [-1]),
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("dtype", [np.int32, np.float32])
@pytest.mark.parametrize("shape", [[4, 3], [None, 3]])
def test_arithmetic_on_a_view_leaves_its_source_alone(view, dtype, shape):
    def function(x):
        y = tf.sign(x) + 2
        z = tf.sign(VIEWS[view](y) - 2)
        return z, -y

    check(function, ints(4, 3, dtype=dtype), shapes=[shape])


@pytest.mark.parametrize("shape", [[2, 3, 4], [None, None, 4]])
def test_a_view_may_have_another_shape_in_each_call(shape):
    x = ints(2, 3, 4, dtype=np.float32)
    first, *others = ([x, np.int32(sizes)] for sizes in ([1, 6, 4], [2, 3, 4], [-1, 1, 4], [1, -1, 4]))
    check(lambda x, sizes: tf.reduce_sum(tf.reshape(x + 1, sizes), 1), *first, shapes=[shape, [3]], also=others)
