"""Ragged tensors as sparse ones, as counts, and in tf.map_fn."""

import tensorflow as tf

from operators.rows import Row, f32, i32, i64, raw, table
from oracle import floats, ints

LENGTHS = i64([2, 0, 3, 1])


def ragged(values, *lengths):
    return tf.RaggedTensor.from_nested_row_lengths(values, lengths, validate=False)


def sparse(*parts):
    x = ragged(*parts).to_sparse()
    return x.indices, x.values, x.dense_shape


def counts(values, lengths, weights):
    rows = ragged(values, lengths)
    common = {"values": values, "size": 4}
    indices, _, shape = sparse(values, lengths)
    return [
        raw.RaggedBincount(splits=rows.row_splits, weights=weights, **common),
        raw.SparseBincount(indices=indices, dense_shape=shape, weights=f32([]), binary_output=True, **common),
        raw.SparseBincount(indices=indices[:, :1], dense_shape=shape[:1], weights=weights, **common),
    ]


def sparse_counts(values, lengths, weights):
    rows = ragged(values, lengths)
    indices, _, shape = sparse(values, lengths)
    plain = {"values": values, "weights": weights, "binary_output": False}
    results = [
        raw.RaggedCountSparseOutput(splits=rows.row_splits, **plain, maxlength=3),
        raw.SparseCountSparseOutput(indices=indices, dense_shape=shape, **plain, minlength=9),
        raw.DenseCountSparseOutput(**plain),
        raw.DenseCountSparseOutput(values=rows.to_tensor(), weights=i32([]), binary_output=True),
    ]
    return list(map(tuple, results))


def mapped(function, spec):
    def model(*parts):
        y = tf.map_fn(function, ragged(*parts), fn_output_signature=spec)
        return (y.flat_values, y.nested_row_splits) if isinstance(y, tf.RaggedTensor) else y

    return model


def spec(rank, ragged_rank, dtype=tf.float32):
    return tf.RaggedTensorSpec([None] * rank, dtype, ragged_rank)


def ranges(counts):
    y = tf.map_fn(tf.range, counts, fn_output_signature=spec(1, 0, tf.int32))
    return y.values, y.row_splits


FEEDS = [[floats(2), i64([2])], [floats(0), i64([0, 0])]]
NESTED = floats(6), i64([1, 0, 3]), LENGTHS

test_ragged = table(
    {
        "sparse": Row(sparse, floats(6), LENGTHS, also=FEEDS),
        "nested sparse": Row(sparse, floats(6, 2, 3), *NESTED[1:]),
        "counts": Row(counts, ints(6, low=0, high=5), LENGTHS, floats(6)),
        "sparse counts": Row(sparse_counts, i32([4, 1, 2, 0, 2, 3]), LENGTHS, floats(6)),
        "filled rows": Row(
            lambda rows, x: raw.RaggedFillEmptyRows(value_rowids=rows, values=x, nrows=5, default_value=7.0),
            i64([0, 0, 3]),
            floats(3),
        ),
        "rows to numbers": Row(
            mapped(lambda x: tf.reduce_sum(tf.cumsum(x)), tf.float32), floats(6), LENGTHS, also=FEEDS
        ),
        "rows to rows": Row(mapped(lambda x: x[x > 0] * 2, spec(1, 0)), floats(6), LENGTHS, also=FEEDS),
        "rows of vectors": Row(
            mapped(lambda x: x[::-1], spec(2, 0)), floats(6, 2), LENGTHS, shapes=[[None, 2], [None]]
        ),
        "nested rows": Row(mapped(lambda x: x + 1, spec(2, 1)), *NESTED),
        "numbers to rows": Row(ranges, i32([2, 0, 3]), also=[[i32([1])], [i32([])]]),
    }
)
