"""Random operators: stateful ones by their distributions, stateless ones number for number."""

import numpy as np
import pytest
import tensorflow as tf

from operators.rows import Row, f32, i32, i64, raw, table
from oracle import EVERYWHERE, TFLITE, Case, check, floats, op_names, run

COUNT = 40000
DRAWS = {
    "uniform": lambda n: tf.random.uniform([n], seed=1),
    "half": lambda n: tf.cast(tf.random.uniform([n], dtype=tf.float16, seed=1), tf.float32),
    "normal": lambda n: tf.random.normal([n], seed=1),
    "truncated": lambda n: tf.random.truncated_normal([n], seed=1),
    "integers": lambda n: tf.random.uniform([n], -3, 4, tf.int32, seed=1),
    "open range": lambda n: tf.random.uniform([n], -5, n * 1000, tf.int32, seed=1),
    "categorical": lambda n: tf.random.categorical([[1.0, -np.inf, 0.0, 2.0, -np.inf]], n, seed=1)[0],
}


@pytest.mark.parametrize("runtime", EVERYWHERE)
@pytest.mark.parametrize("name", DRAWS)
def test_distribution(name, runtime):
    case, feed = Case(DRAWS[name], i32(COUNT)), [i32(COUNT)]
    conversion = case.convert(output_format="OPENVINO" if runtime == "openvino" else "TFLITE")
    (want,), ((first,), (second,)) = case.expected(feed), run(conversion, runtime, [feed, feed])
    assert (first.dtype, first.shape) == (want.dtype, want.shape)
    assert not np.array_equal(first, second)
    # Kolmogorov and Smirnov's distance; by chance it passes 0.04 less than once in 10 ** 13 runs.
    shares = [np.searchsorted(np.sort(x), np.union1d(first, want), "right") / x.size for x in (first, want)]
    assert np.abs(shares[0] - shares[1]).max() < 0.04
    if name in ("uniform", "half", "truncated"):
        assert np.abs(first).max() < (2 if name == "truncated" else 1)
    if name in ("integers", "categorical"):
        assert set(first) == set(want)


@pytest.mark.parametrize("runtime", EVERYWHERE)
def test_shuffle(runtime):
    rows = np.arange(2000, dtype=np.int32).reshape(1000, 2)
    conversion = Case(tf.random.shuffle, rows).convert(output_format="OPENVINO" if runtime == "openvino" else "TFLITE")
    ((shuffled,),) = run(conversion, runtime, [[rows]])
    assert sorted(shuffled.tolist()) == rows.tolist()
    assert abs(np.corrcoef(shuffled[:, 0], rows[:, 0])[0, 1]) < 0.25  # eight standard deviations


def floor_dropout(x):
    return x / 1.0 * tf.floor(1.0 + tf.random.uniform(tf.shape(x)))


def mask_dropout(x):
    return x * tf.cast(tf.random.uniform(tf.shape(x)) >= 0.0, x.dtype)


def select_dropout(x):
    return tf.where(tf.random.uniform(tf.shape(x)) >= 0.0, x, 0.0)


@pytest.mark.parametrize("shape", [[2, 3], [None, 3], [None, None]])
@pytest.mark.parametrize("dropout", [floor_dropout, mask_dropout, select_dropout])
def test_dropout_that_keeps_everything_vanishes(dropout, shape):
    assert op_names(check(lambda x: dropout(tf.tanh(x)), floats(2, 3), shapes=[shape])) == ["Tanh"]


def test_other_dropout_stays():
    assert "RandomUniform" in op_names(Case(lambda x: tf.nn.dropout(x, 0.5), floats(2, 3)).convert())


def stateless(x, seed):
    shape = tf.shape(x)
    return [
        tf.random.stateless_uniform(shape, seed),
        tf.random.stateless_normal(shape, seed),
        tf.random.stateless_uniform(shape, seed, -7, 1000, tf.int32),
        tf.cast(tf.random.stateless_uniform(shape, seed, dtype=tf.float16), tf.float32),
    ]


def first_stateless(x, seed):
    operands = {"shape": tf.shape(x), "seed": seed}
    key, counter, _ = raw.StatelessRandomGetKeyCounterAlg(seed=seed)
    return [
        raw.StatelessRandomUniform(**operands),
        raw.StatelessRandomNormal(**operands),
        raw.StatelessRandomUniformInt(**operands, minval=-(2**31), maxval=2**30),
        raw.StatelessRandomUniformV2(shape=[3], key=key, counter=counter, alg=raw.StatelessRandomGetAlg()),
    ]


def counting_past_a_word(counter):
    return raw.StatelessRandomUniformV2(shape=[16], key=np.uint64([5]), counter=counter, alg=1)


test_rows = table(
    {
        "stateless": Row(stateless, floats(3, 7), i32([-5, 123456789]), also=[[f32([[]]), i32([0, 0])]]),
        "first stateless": Row(first_stateless, floats(9), i64([-5, 1 << 40]), on=TFLITE),
        "carry": Row(counting_past_a_word, np.uint64([2**64 - 2, 7]), on=TFLITE),
    }
)
