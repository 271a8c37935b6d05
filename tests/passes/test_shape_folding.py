import tensorflow as tf

from oracle import check, floats, op_names
from toco_py.ir import dims


def test_shape_arithmetic_folds_under_an_open_batch():
    def flatten(x):
        shape = tf.shape(x)
        return tf.reshape(tf.sin(x), [shape[0], shape[1] * shape[2]])

    result = check(flatten, floats(1, 3, 4), shapes=[[None, 3, 4]], also=[[floats(5, 3, 4)]])
    assert op_names(result) == ["Sin", "Reshape"]


def test_a_computed_size_of_minus_one_is_not_taken_for_a_size():
    def reshape(x, y):
        return tf.shape(tf.reshape(x, [tf.shape(y)[0] - 2, 2]))

    check(reshape, floats(6), floats(5), shapes=[[None], [None]], also=[[floats(6), floats(1)]])


def test_open_sizes_that_broadcast_are_not_taken_for_equal():
    def size(x, y):
        return tf.shape(x + y) - tf.shape(x)

    check(size, floats(1), floats(4), shapes=[[None], [None]], also=[[floats(4), floats(1)]])


def test_slices_of_a_concatenation_read_its_parts():
    def parts(x, y):
        joined = tf.concat([x, y], 1)
        return joined[:, 1:3], joined[:, 4:][:, 1:]

    assert op_names(check(parts, floats(2, 3), floats(2, 4))) == ["Slice", "Slice"]


def test_dimension_algebra():
    n, m = dims.fresh(), dims.fresh()
    assert (n * 6 * m) // (2 * m) == n * 3
    assert (n + 1) * (n - 1) == n * n - 1
    assert n // 2 == n // 2 != m // 2
    assert dims.minimum(n, n + 1) == n
    assert dims.is_nonnegative(n // 2) and not dims.is_nonnegative((n - 3) // 2)
