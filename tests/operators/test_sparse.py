"""Sparse and ragged tensors."""

import numpy as np
import tensorflow as tf

from operators.rows import Row, f32, i32, i64, raw, table
from oracle import floats

ORDERED = i64([[0, 1], [0, 3], [2, 0], [2, 2], [4, 1]])
SHUFFLED = ORDERED[[3, 0, 4, 2, 1]]


def on_sparse(function, *dense, indices=ORDERED):
    def with_parts(indices, values, shape, *others):
        results = tf.nest.flatten(function(tf.SparseTensor(indices, values, shape), *others))
        return [(y.indices, y.values, y.dense_shape) if isinstance(y, tf.SparseTensor) else y for y in results]

    shapes = [[None, 2], [None], [2], *([None] * x.ndim for x in dense)]
    return Row(with_parts, indices, floats(5), i64([6, 4]), *dense, shapes=shapes)


def parts(s):
    return {"sp_indices": s.indices, "sp_values": s.values, "sp_shape": s.dense_shape}


def embeddings(s, table):
    ids = s.with_values(tf.cast(tf.abs(s.values) * 2, tf.int64))
    return tf.nn.safe_embedding_lookup_sparse(table, ids)


def to_dense(values, splits):
    ragged = tf.RaggedTensor.from_row_splits(values, splits, validate=False)
    nested = tf.RaggedTensor.from_value_rowids(ragged, i64([0, 0, 2, 2]), 4, validate=False)
    return ragged.to_tensor(), ragged.to_tensor(-1.0, shape=[5, 2, None]), nested.to_tensor()


def gathered(values, inner, indices):
    return raw.RaggedGather(
        params_nested_splits=[i64([0, 1, 1, 4]), inner],
        params_dense_values=values,
        indices=indices,
        OUTPUT_RAGGED_RANK=3,
    )


SPLITS = i64([0, 3, 3, 4, 6])

test_rows = table(
    {
        "reshape": on_sparse(
            lambda s: raw.SparseReshape(input_indices=s.indices, input_shape=s.dense_shape, new_shape=i64([2, -1, 3]))
        ),
        "reorder": on_sparse(tf.sparse.reorder, indices=SHUFFLED),
        "fill empty rows": on_sparse(
            lambda s: raw.SparseFillEmptyRows(
                indices=s.indices, values=s.values, dense_shape=s.dense_shape, default_value=9.0
            ),
            indices=SHUFFLED,
        ),
        "slice": on_sparse(lambda s: tf.sparse.slice(s, [0, 1], [3, 9])),
        "concat": on_sparse(lambda s: tf.sparse.concat(-1, [s, s, s])),
        "matmul": on_sparse(
            lambda s, x, y: [tf.sparse.sparse_dense_matmul(s, x), tf.sparse.sparse_dense_matmul(s, y, True, True)],
            floats(4, 3),
            floats(2, 6),
        ),
        "add": on_sparse(tf.sparse.add, floats(6, 4)),
        "elementwise": on_sparse(
            lambda s, x: [
                f(**parts(s), dense=x)
                for f in (raw.SparseDenseCwiseAdd, raw.SparseDenseCwiseMul, raw.SparseDenseCwiseDiv)
            ],
            floats(6, 1),
        ),
        "reduce": on_sparse(
            lambda s: [tf.sparse.reduce_sum(s, 0), tf.sparse.reduce_max(s, -1, True), tf.sparse.reduce_sum(s, [0, 1])]
        ),
        "softmax": on_sparse(tf.sparse.softmax, indices=SHUFFLED),
        "embeddings": on_sparse(embeddings, floats(9, 3)),
        "ragged range": Row(
            lambda a, z, d: raw.RaggedRange(starts=a, limits=z, deltas=d),
            i32([2, 5, 9, 0]),
            i32([7, 5, 2, -3]),
            i32([2, 1, -3, 1]),
        ),
        "ragged range of floats": Row(lambda z: raw.RaggedRange(starts=0.5, limits=z, deltas=0.75), f32([3, 0, 1])),
        "ragged gather": Row(gathered, floats(6, 2), SPLITS, i32([[2, 1], [0, 2]])),
        "ragged to dense": Row(to_dense, floats(6, 2), SPLITS, also=[[floats(0, 2), np.zeros(5, np.int64)]]),
    }
)
