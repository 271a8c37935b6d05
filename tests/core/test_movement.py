"""Operators that reshape, cut, join and index."""

import numpy as np
import pytest
import tensorflow as tf

import toco_py
from operators.rows import Row, f32, i32, i64, raw, table
from oracle import TFLITE, Case, floats, ints

TYPES = ["bool", "int8", "uint8", "int16", "uint32", "int64", "uint64", "float16", "float64"]
WORDS = np.array([[b"a", b"", b"three"], [b"four", b"a", b"\xff6"]], object)


def moves(x):
    """Of one array, of rank 2 or more."""
    rank = len(x.shape)
    return [
        tf.transpose(x),
        tf.transpose(x, [*range(1, rank), 0]),
        tf.reverse(x, [0, -1]),
        tf.slice(x, [1] + [0] * (rank - 1), [-1] * (rank - 1) + [2]),
        x[::-1, ..., None, 1:],
        x[-1, ..., ::2],
        tf.tile(x, [2] + [1] * (rank - 1)),
        tf.broadcast_to(x, tf.concat([[2], tf.shape(x)], 0)),
        tf.gather(x, [[1, 0], [1, 1]], axis=-1),
        tf.gather_nd(x, [[1], [0]]),
        tf.split(x, 2),
        tf.unstack(x, 2),
    ]


def joins(x):
    amounts = [[1, 0]] + [[0, 0]] * (len(x.shape) - 2) + [[1, 2]]
    padded = [tf.pad(x, amounts), tf.pad(x, amounts, constant_values=np.ones((), x.dtype.as_numpy_dtype))]
    return padded, tf.pad(x, amounts, "REFLECT"), tf.pad(x, amounts, "SYMMETRIC"), tf.stack([x] * 7, 1)


def shapes(x):
    read = [raw.Shape(input=x), raw.ShapeN(input=[x, x[0]], out_type=tf.int64), raw.Size(input=x), raw.Rank(input=x)]
    made = [raw.ZerosLike(x=x), raw.OnesLike(x=x), raw.Fill(dims=tf.shape(x)[1:], value=x[0, 0, 0])]
    return read, made, tf.reshape(x, [-1, 2]), tf.squeeze(x, -2), tf.expand_dims(x, -1)


def blocks(x):
    amounts = [[1, 1], [0, 2]]
    split = raw.SpaceToBatch(input=x, paddings=amounts, block_size=2)
    rows = raw.SpaceToBatchND(input=x, block_shape=[3], paddings=[[0, 2]])
    joined = [raw.BatchToSpace(input=split, crops=amounts, block_size=2), tf.batch_to_space(rows, [3], [[1, 0]])]
    return split, rows, joined, tf.nn.depth_to_space(x, 2), tf.nn.space_to_depth(x, 2)


def ignoring_bad_indices(x, indices):
    rows = raw.GatherNd(params=x, indices=indices, bad_indices_policy="IGNORE")
    return rows, raw.ScatterNd(indices=indices, updates=rows + 1, shape=tf.shape(x), bad_indices_policy="IGNORE")


ROWS = {
    **{t: Row(lambda x: [moves(x), joins(x)], ints(2, 3, low=0, high=3).astype(t), on=TFLITE) for t in TYPES},
    "rank 3": Row(lambda x: [moves(x), joins(x)], floats(2, 4, 3)),
    "rank 5": Row(lambda x: [moves(x), joins(x)], floats(2, 3, 1, 2, 3)),
    "rank 7": Row(lambda x: [moves(x), tf.concat([x, x], 3)], floats(2, 3, 2, 1, 2, 2, 3)),
    "pad of rank 6": Row(lambda x: tf.pad(x, [[1, 0], [0, 0], [0, 1]] * 2), floats(2, 3, 1, 2, 2, 3)),
    "transpose of rank 8": Row(lambda x: tf.transpose(x, [6, 4, 2, 0, 7, 5, 3, 1]), floats(2, 3, 2, 2, 3, 2, 2, 2)),
    "strings": Row(lambda x: [moves(x), tf.equal(x, "a"), tf.unique(tf.reshape(x, [-1]))], WORDS, on=TFLITE),
    "one string": Row(lambda x: [tf.fill([2], x[0, 2]), tf.zeros_like(x), tf.stack([x[1, 0]])], WORDS, on=TFLITE),
    "choice of strings": Row(lambda x: tf.where(x > 0, "yes", "no"), floats(2, 3), on=TFLITE),
    "shapes": Row(shapes, floats(2, 1, 3), also=[[floats(4, 1, 1)]]),
    "older spellings": Row(
        lambda x: [
            raw.Concat(concat_dim=1, values=[x, -x]),
            raw.Gather(params=x, indices=[1, 1]),
            raw.Reverse(tensor=x, dims=[False, True]),
            raw.SplitV(value=x, size_splits=[1, -1], axis=-1, num_split=2),
        ],
        floats(2, 3),
    ),
    "permutation at run time": Row(
        tf.transpose, floats(2, 3, 4), i32([2, 0, 1]), also=[[floats(3, 1, 2), i32([1, 0, 2])]]
    ),
    "reversal at run time": Row(tf.reverse, floats(2, 3, 4), i32([-1, 0])),
    "strides at run time": Row(
        lambda x, begin, end, step: [
            tf.strided_slice(x, begin, end, step, *masks) for masks in [(0, 0), (1, 2), (3, 3)]
        ],
        floats(5, 6),
        *i32([[4, 1], [-9, 5], [-2, 3]]),
        shapes=[[None, None], [2], [2], [2]],
        also=[[floats(4, 3), *i32([[-3, 9], [9, 0], [1, -1]])]],
    ),
    "slices at run time": Row(
        lambda x, at: [x[at[0] : at[1], at[0]], x[at[0]], tf.slice(x, at * at, [-1, 1])],
        floats(5, 6),
        i64([-1, 2]),
        shapes=[[None, None], [2]],
    ),
    "slice that ends at 0": Row(lambda x: tf.concat([x[-2:0], x], 0), floats(3, 2)),
    "ranges": Row(
        lambda a, b: [tf.range(a, b, 3), tf.range(b, a, -2), tf.range(tf.cast(b, tf.int64))], i32(-2), i32(9)
    ),
    "long range of floats": Row(lambda limit: tf.range(0.5, limit, 0.1), f32(9000), tolerance=2e-7),
    "bitcasts": Row(
        lambda x: [tf.bitcast(x, t) for t in (tf.int32, tf.uint8, tf.int64)],
        floats(3, 2),
        shapes=[[None, 2]],
        on=TFLITE,
    ),
    "blocks": Row(blocks, floats(2, 4, 2, 4), shapes=[[None, None, None, 4]]),
    "blocks of bools": Row(lambda x: tf.nn.depth_to_space(x, 2), ints(1, 2, 2, 4) > 0),
    "blocks of three axes": Row(
        lambda x: tf.batch_to_space(-tf.space_to_batch(x, [2] * 3, [[0, 1]] * 3), [2] * 3, [[1, 0]] * 3),
        floats(2, 3, 3, 3, 2),
    ),
    "gather by batch": Row(
        lambda x, i: [tf.gather(x, i, batch_dims=1), raw.GatherV2(params=x, indices=i, axis=2, batch_dims=-1)],
        floats(2, 3, 4),
        ints(2, 5, low=0, high=3),
    ),
    "gather by int16": Row(tf.gather, floats(3, 2), np.int16([2, 0])),
    "scatter": Row(
        lambda i, x: [tf.scatter_nd(i, tf.cast(x, t), i64([4, 2])) for t in (tf.float32, tf.uint8, tf.bool)],
        i64([[3], [0], [3]]),
        f32([[1, 0], [2, 0], [3, 4]]),
        shapes=[[None, 1], [None, 2]],
    ),
    "bad indices ignored": Row(
        ignoring_bad_indices, floats(3, 2), i32([[2], [3], [-1]]), shapes=[[None, 2], [None, 1]]
    ),
    "where": Row(
        lambda x: [tf.where(x > 0), tf.where(x), tf.where(tf.cast(x, tf.float64) * 1e-30)], ints(3, 4, low=-1, high=2)
    ),
    "unique": Row(lambda x: [tf.unique(x), tf.unique(tf.cast(x, tf.float32), tf.int64), tf.unique(x > 0)], ints(20)),
    "one hot": Row(lambda i: [tf.one_hot(i, 4), tf.one_hot(i, 3, True, False, 0)], ints(2, 3, low=-1, high=5)),
}
test_operator = table(ROWS)


def test_joining_computed_strings_is_refused():
    with pytest.raises(toco_py.ConversionError, match=r"Concat.* string .node 'concat'"):
        Case(lambda x, y: tf.concat([x, y], 0), WORDS, WORDS).convert()
