import numpy as np
import pytest
import tensorflow as tf

from oracle import EVERYWHERE, check, floats, ints


def parts(sparse):
    return [sparse.indices, sparse.values, sparse.dense_shape, tf.sparse.to_dense(sparse, -7)]


def all_operations(x, y):
    results = [
        tf.sets.intersection(x, y),
        tf.sets.union(x, y),
        tf.sets.difference(x, y),
        tf.sets.difference(x, y, False),
    ]
    return [parts(result) for result in results]


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint8])
def test_dense_sets(dtype):
    def sets(*shape, low=0):
        return ints(*shape, low=low, high=low + 7, dtype=dtype)

    also = [(sets(1, 3), sets(1, 2, low=20)), (sets(1, 0), sets(1, 4)), (sets(1, 0), sets(1, 0))]
    check(all_operations, sets(3, 6), sets(3, 4), also=also, shapes=[[None, None]] * 2, on=EVERYWHERE)


def test_sets_of_rank_three():
    check(all_operations, ints(2, 3, 6, low=-3, high=4), ints(2, 3, 5, low=-3, high=4), on=EVERYWHERE)


def test_sparse_sets():
    def operations(x, y):
        first, second = tf.sparse.from_dense(x - 1), tf.sparse.from_dense(y)
        return all_operations(x, second), all_operations(first, second), tf.sets.size(second)

    check(operations, ints(3, 5, low=-1, high=4), ints(3, 6, low=-1, high=3), on=EVERYWHERE)


def test_sparse_to_dense():
    def dense(indices, values):
        def of(indices, shape, values):
            return tf.raw_ops.SparseToDense(
                sparse_indices=indices,
                output_shape=shape,
                sparse_values=values,
                default_value=2.5,
                validate_indices=False,
            )

        return (
            of(indices, [3, 3], values),
            of(indices, [3, 4], -np.inf),
            of(indices[:, 0], [5], values),
            of(1, [2], 3.0),
        )

    feeds = [(ints(count, 2, low=0, high=3), floats(count)) for count in (12, 0, 1)]  # the last of equal indices counts
    check(dense, *feeds[0], also=feeds[1:], shapes=[[None, 2], [None]], on=EVERYWHERE)
