"""Sizes that turn out to be 0 when the model runs."""

import numpy as np
import pytest
import tensorflow as tf

from oracle import check, floats, op_names


def region_head(x):
    for seed in range(3):
        x = tf.nn.relu(tf.nn.conv2d(x, floats(3, 3, 4, 4, seed=seed), 1, "SAME"))
    return x


FUNCTIONS = {
    "sums": lambda x: [tf.reduce_sum(x, 0), tf.reduce_prod(x, [0, 1]), tf.reduce_all(x > 0, 0), tf.cumsum(x)],
    "products": lambda x: [tf.einsum("aijk,aijl->kl", x, x), tf.einsum("aijk,bijk->iab", x, x), x @ floats(2, 4, 3)],
    "softmax": lambda x: [tf.nn.softmax(x, 0), tf.nn.log_softmax(x, 0)],
    "top k": lambda x: tf.math.top_k(tf.reshape(x, [-1]), tf.minimum(tf.size(x), 3)),
    "layers": lambda x: [region_head(x), tf.nn.max_pool2d(x, 2, 1, "SAME"), tf.nn.depth_to_space(x, 2)],
    "resizing": lambda x: tf.image.resize(x, [3, 3]) + 1,
    "extremes": lambda x: [f(tf.cast(x, t), 0) for f in (tf.reduce_max, tf.reduce_min) for t in (tf.int8, tf.int64)],
    "reversal": lambda x: tf.reverse(tf.transpose(x), [1, 2]),
    "remainder": lambda x: tf.range(tf.shape(x)[0]) % tf.shape(x)[0],
    "reshapes": lambda x: tf.reshape(tf.reshape(x, [tf.shape(x)[0] * 2, 8]), [tf.shape(x)[0], -1])[:, :8],
    "no columns": lambda x: [tf.math.top_k(x, 0), x[..., :0] * np.float32([])],
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("min_runtime", [None, "2.14"])
def test_nothing_is_selected(name, min_runtime):
    x, none, some = floats(3, 2, 2, 4), [False] * 3, [True, False, True]
    function = FUNCTIONS[name]
    check(
        lambda x, mask: function(tf.boolean_mask(x, mask)),
        x,
        none,
        also=[[x, some], [x, none]],
        min_runtime=min_runtime,
    )


def test_a_chain_of_layers_shares_one_spare_image():
    names = op_names(check(lambda x, mask: region_head(tf.boolean_mask(x, mask)), floats(2, 2, 2, 4), [True, False]))
    assert names[-6:] == ["Pad", "Conv", "Conv", "Conv", "StridedSlice", "Clamp"]


def test_attention_over_an_open_length_makes_no_copies():
    def attention(x):
        return tf.nn.softmax(tf.matmul(x, x, transpose_b=True)) @ x

    assert op_names(check(attention, floats(2, 5, 3), shapes=[[None, None, 3]])) == ["MatMul", "Softmax", "MatMul"]


def test_nothing_can_be_divided_by_zero():
    check(lambda x: tf.boolean_mask(x, x > 9) % 0, np.int32([1, 2]))


@pytest.mark.parametrize("layers", [15, 80])
def test_an_empty_selection_passes_through_a_deep_head(layers):
    def head(x, mask):
        x = tf.boolean_mask(x, mask)
        for seed in range(layers):
            x = tf.tanh(tf.nn.conv2d(x, floats(1, 1, 4, 4, seed=seed) / 4, 1, "SAME") + x)
        return tf.nn.max_pool2d(x, 2, 1, "SAME")

    x = floats(2, 2, 2, 4)
    check(head, x, [False, False], also=[[x, [True, False]], [x, [False, False]]], tolerance=1e-4)


def test_an_empty_selection_passes_into_loops_and_branches():
    def repeated(x, mask, trips):
        x = tf.boolean_mask(x, mask)
        x = tf.while_loop(lambda i, x: i < trips, lambda i, x: (i + 1, region_head(x) / 9), [0, x])[1]
        return tf.cond(trips > 1, lambda: tf.nn.avg_pool2d(x, 2, 1, "SAME"), lambda: region_head(x))

    x, none, some = floats(2, 2, 2, 4), [False, False], [False, True]
    check(
        repeated, x, none, np.int32(2), also=[[x, mask, np.int32(trips)] for mask in (some, none) for trips in (1, 2)]
    )


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_no_frames_are_selected_along_time(padding):
    def layers(x, mask):
        x = tf.boolean_mask(x, mask, axis=1)
        return tf.nn.conv1d(tf.nn.relu(tf.nn.conv1d(x, floats(1, 4, 4), 1, padding)), floats(3, 4, 2), 2, "SAME")

    x = floats(2, 3, 4)
    check(layers, x, [False] * 3, also=[[x, [True] * 3], [x, [False] * 3]])
