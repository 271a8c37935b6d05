"""Hashed and crossed features."""

import numpy as np
import pytest
import tensorflow as tf

import toco_py
from operators.rows import i32, i64, raw
from oracle import EVERYWHERE, TFLITE, Case, check, ints, op_names, run

# Both ends of every length of string, with both signs.
ENDS = [sign * (10**digits - less) for digits in range(19) for less in (0, 1) for sign in (1, -1)]
WIDE = i64([*ENDS, 2**63 - 1, -(2**63), 2**32, *np.random.default_rng(0).integers(-(2**63), 2**63 - 1, 200)])
NARROW = i32([*(n for n in ENDS if abs(n) < 2**31), 2**31 - 1, -(2**31), *ints(200, low=-(2**31), high=2**31)])
LENGTHS = i64([2, 0, 1, 3])


def hashes(strings, count=1_000_003):
    strong = tf.strings.to_hash_bucket_strong(strings, count, [2**62 + 5, 133])
    return [tf.strings.to_hash_bucket_fast(strings, count), tf.strings.to_hash_bucket(strings, count), strong]


@pytest.mark.parametrize(("ids", "on"), [(WIDE, TFLITE), (NARROW, EVERYWHERE)])
def test_integers_of_every_length(ids, on):
    check(lambda x: hashes(tf.as_string(x)), ids, shapes=[[None]], also=[[ids[:0]]], on=on)


def test_any_number_of_buckets():
    def function(x):
        counts = (1, 7, 2**16, 2**30 - 1, 2**30, 10**15 + 1, 2**63 - 1)
        return [tf.strings.to_hash_bucket_fast(tf.as_string(x), count) for count in counts]

    check(function, WIDE)


def test_joined_moved_and_constant_strings():
    def function(x, y):
        first, second = tf.as_string(x), tf.as_string(y)
        words = tf.gather(["", "a", "thé", "a longer word"], x % 4)
        strings = [tf.strings.join([first, second, "id"], "_"), tf.where(x > 0, first, words)[::-1]]
        return hashes(tf.concat(strings, 0))

    check(function, WIDE, np.roll(WIDE, -20), shapes=[[None]] * 2)


def parts(x):
    return (x.indices, x.values, x.dense_shape) if isinstance(x, tf.SparseTensor) else (x.values, x.row_splits)


def mixed_crosses(values, lengths, dense):
    rows = tf.RaggedTensor.from_row_lengths(values, lengths, validate=False)
    return [
        parts(tf.sparse.cross_hashed([dense, rows.to_sparse(), (rows + 1).to_sparse()], 1000, hash_key=7)),
        parts(tf.ragged.cross_hashed([rows.to_sparse(), dense, rows], 97)),
    ]


def crosses_of_strings(x, y):
    crosses = [tf.sparse.cross([x, y]), tf.sparse.cross([x, y], separator="-"), tf.ragged.cross([x, y])]
    hashed = tf.sparse.cross_hashed([tf.as_string(x), y]).values
    return hashed, [tf.strings.to_hash_bucket_fast(cross.values, 1000) for cross in crosses]


def test_dense_features_cross_with_static_sizes():
    features = i64(ints(3, 2)), i64(NARROW[-9:]).reshape(3, 3)
    result = check(lambda *x: parts(tf.sparse.cross_hashed(x, 50)), *features, on=EVERYWHERE)
    assert all(y.is_static for y in result.model[0].graph.outputs)


def test_sparse_and_ragged_features_cross():
    shapes, empty = [[None], [None], [None, None]], [i64([]), i64([0]), i64([[1]])]
    check(mixed_crosses, i64(ints(6)), LENGTHS, i64(ints(4, 2)), shapes=shapes, also=[empty], on=EVERYWHERE)


def test_crosses_of_strings_and_wide_integers():
    check(crosses_of_strings, WIDE[-20:].reshape(10, 2), WIDE[10:40].reshape(10, 3))


def test_unknown_ids_of_a_vocabulary_get_buckets():
    def function(ids):
        known = tf.lookup.KeyValueTensorInitializer(i64([5, 70]), i64([0, 1]))
        return tf.lookup.StaticVocabularyTable(known, 10).lookup(ids)

    case, ids = Case(function, i64([70, 6, 123456, 5])), i64([70, 6, 123456, 5])
    assert run(case.convert(), "xnnpack", [[ids]])[0][0].tolist() == function(tf.constant(ids)).numpy().tolist()


@pytest.mark.parametrize(
    ("function", "x", "message"),
    [
        (lambda x: raw.StringToHashBucketFast(input=x, num_buckets=3), np.array([b"a"]), "hash in the application"),
        (lambda x: hashes(tf.as_string(x)), np.float32([1]), "only signed integers"),
        (tf.as_string, i32([1]), "cannot run: AsString"),
    ],
)
def test_other_strings_are_refused(function, x, message):
    with pytest.raises(toco_py.ConversionError, match=message):
        Case(function, x).convert()


def test_other_strings_may_be_custom_operators():
    def function(x, words):
        return tf.as_string(x), [tf.strings.to_hash_bucket_fast(y, 3) for y in (words, tf.as_string(x + 1))]

    result = Case(function, i32([1]), np.array([b"a"])).convert(allow_custom_ops=True)
    assert op_names(result).count("Custom") == 2


def test_openvino_refuses_buckets_that_need_int64():
    with pytest.raises(toco_py.ConversionError, match="computes int64 as int32"):
        check(lambda x: tf.strings.to_hash_bucket_fast(tf.as_string(x), 2**30), NARROW, on=["openvino"])
