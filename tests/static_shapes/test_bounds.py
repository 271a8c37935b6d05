"""How far each size is padded. Every graph is also compared with TensorFlow, with poison in its padding."""

import numpy as np
import pytest
import tensorflow as tf

import toco_py
from oracle import Case, floats, ints
from padding import check_padded
from toco_py.ops.linear import Dense

ROWS = floats(12, 4)
FEEDS = [[ROWS], [floats(12, 4, seed=1)], [np.abs(ROWS)], [-np.abs(ROWS)]]


def positive(x):
    return tf.boolean_mask(x, x[:, 0] > 0)


def count(x):
    return tf.reduce_sum(tf.cast(x[:, 0] > 0, tf.int32))


def levels(x, chosen):
    level = tf.clip_by_value(tf.cast(x[:, 1] * 2, tf.int32), -1, 2)
    return tf.concat([tf.gather_nd(x, tf.where(tf.equal(level, each))) for each in chosen], 0)


def grown(x, condition, step, **limits):
    shapes = [tf.TensorShape([]), tf.TensorShape([None, 4])]
    return tf.while_loop(condition, lambda i, y: [i + 1, step(i, y)], [0, x[:0]], shapes, **limits)[1]


def listed(x):
    start = tf.TensorArray(tf.float32, 0, dynamic_size=True, element_shape=[4])
    return tf.while_loop(lambda i, _: i < count(x), lambda i, rows: (i + 1, rows.write(i, x[i])), (0, start))[1].stack()


def best_first(x):
    def step(rest, kept):
        return tf.boolean_mask(rest[1:], rest[1:, 0] > rest[0, 0]), tf.concat([kept, rest[:1]], 0)

    return tf.while_loop(lambda rest, _: tf.shape(rest)[0] > 0, step, (x, x[:0]), (tf.TensorShape([None, 4]),) * 2)[1]


def boxes(x):
    return tf.concat([x[:, :2], x[:, :2] + 2], 1)


PADDED = {
    "mask": (positive, [12, 4]),
    "mask of a mask": (lambda x: positive(positive(x)[:, ::-1]), [12, 4]),
    "two masks that may overlap": (lambda x: tf.concat([positive(x), positive(x[:, ::-1])], 0), [24, 4]),
    "some levels": (lambda x: levels(x, [-1, 1, 2]), [12, 4]),
    "a level twice": (lambda x: levels(x, [0, 1, 0]), [24, 4]),
    "ranges, which leave out NaN": (lambda x: tf.concat([x[x < 0], x[(x >= 0) & (x < 1)], x[x >= 1]], 0), [48]),
    "first rows": (lambda x: positive(x)[:5], [5, 4]),
    "last rows": (lambda x: positive(x)[-3:], [3, 4]),
    "all but one": (lambda x: positive(x)[1:], [11, 4]),
    "computed k": (lambda x: tf.math.top_k(x[:, 1], tf.minimum(count(x), 7))[0], [7]),
    "a share": (lambda x: tf.range(tf.cast(tf.cast(count(x), tf.float32) / 4, tf.int32)), [3]),
    "suppression": (lambda x: tf.image.non_max_suppression(boxes(x), x[:, 3], 5, 0.3, 0.0), [5]),
    "suppression of few": (lambda x: tf.image.non_max_suppression(boxes(x), x[:, 3], 1000), [12]),
    "soft suppression": (
        lambda x: tf.image.non_max_suppression_with_scores(boxes(x), x[:, 3], 5, 1.0, 0.0, 0.5)[1],
        [5],
    ),
    "distinct classes": (lambda x: tf.unique(tf.argmax(x, 1))[0], [4]),
    "common elements": (
        lambda x: tf.sparse.to_dense(tf.sets.intersection(*(tf.where(x[:, at] > 0)[None, :, 0] for at in (0, 1)))),
        [1, 12],
    ),
    "histogram": (lambda x: tf.math.bincount(tf.argmax(positive(x), 1, tf.int32)), [4]),
    "two axes": (lambda x: tf.matmul(positive(x), positive(-x), transpose_b=True), [12, 12]),
    "branches": (lambda x: tf.cond(x[0, 0] > 0, lambda: positive(x)[:3], lambda: x[:5]), [5, 4]),
    "counted loop": (lambda x: grown(x, lambda i, y: i < count(x), lambda i, y: tf.concat([y, x[:2]], 0)), [24, 4]),
    "limited loop": (
        lambda x: grown(x, lambda i, y: x[i, 0] > 0, lambda i, y: tf.concat([y, x[:1]], 0), maximum_iterations=6),
        [6, 4],
    ),
    "loop that keeps a window": (
        lambda x: grown(x, lambda i, y: tf.cast(i, x.dtype) < x[0, 0], lambda i, y: tf.concat([x[:1], y], 0)[:5]),
        [5, 4],
    ),
    "loop over what is left": (best_first, [12, 4]),
    "list": (listed, [12, 4]),
}
STATIC = {
    "all levels": lambda x: levels(x, [-1, 0, 1, 2]),
    "a mask and its opposite": lambda x: tf.concat([x[x > 0], x[~(x > 0)]], 0),
    "filled up": lambda x: tf.pad(positive(x), [[0, tf.maximum(15 - count(x), 0)], [0, 0]]),
    "reduced": lambda x: [f(positive(x), 0) for f in (tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.reduce_prod)],
}


@pytest.mark.parametrize("name", PADDED)
def test_bound(name):
    function, shape = PADDED[name]
    signature = check_padded(Case(function, ROWS), FEEDS)
    assert list(signature.graph.outputs[0].shape) == shape
    assert signature.output_names == ["out0", "out0_count"]


@pytest.mark.parametrize("name", STATIC)
def test_size_that_is_always_the_same(name):
    assert not check_padded(Case(STATIC[name], ROWS), FEEDS).padded_outputs


def test_levels_share_their_rows_in_the_head():
    signature = check_padded(Case(lambda x: levels(positive(x), [-1, 0, 1, 2]) @ floats(4, 3), ROWS), FEEDS)
    assert [layer.inputs[0].shape for layer in signature.graph.find(Dense)] == [(12, 4)]


def test_nan_belongs_to_no_level():
    x = np.float32([0.5, np.nan, 1.5, 7])

    def levelled(x):
        level = tf.cast(tf.clip_by_value(x, 0, 1), tf.int32)
        return tf.concat([x[tf.equal(level, 0)], x[tf.equal(level, 1)]], 0)

    assert Case(levelled, x).convert(device="GPU").model[0].padded_outputs


def test_size_of_one_broadcasts():
    x = np.float32([[1, 1], [-1, 2], [-1, 3], [-1, -4]])
    check_padded(Case(lambda x: x[:, 0][x[:, 0] > 0] + x[:, 1][x[:, 1] > 0], x), [[x], [x[:, ::-1]], [np.abs(x)]])


def test_padding_is_never_a_divisor():
    x = np.int32([0, 3, 0, -2])
    check_padded(Case(lambda x: [12 // x[tf.not_equal(x, 0)], x[x > 0] % x[1]], x), [[x], [x * 0]])


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_many_distinct_elements(dtype):
    x = (ints(400, low=-40, high=40) * -1.0).astype(dtype)
    x[7::50] = np.nan if dtype == np.float32 else 0
    check_padded(Case(lambda x: tf.unique(x[tf.not_equal(x, 3)]), x), [[x], [np.full_like(x, 3)]])


@pytest.mark.parametrize(
    ("function", "node"),
    [
        (lambda n: tf.range(n, name="steps"), "steps"),
        (lambda n: tf.cond(n > 0, lambda: tf.fill([n], 1, name="ones"), lambda: tf.constant([1])), "cond/ones"),
        (lambda n: grown(tf.ones([1, 4]), lambda i, y: i < n, lambda i, y: tf.pad(y, [[0, 1], [0, 0]])), "while"),
    ],
)
def test_size_without_a_bound_is_refused(function, node):
    with pytest.raises(toco_py.ConversionError, match="no upper bound") as refusal:
        Case(function, np.int32(3)).convert(device="GPU")
    assert refusal.value.nodes[0].startswith(node)
