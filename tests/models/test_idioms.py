"""Spellings that exporters and Keras use, which must come out right and lean."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

import openvino
from operators.rows import i32
from oracle import EVERYWHERE, Case, check, floats, ints, op_names, run

OPEN_IMAGE = [[None, None, None, 3]]


def channels_first_block(x):
    def layer(function, x):
        return tf.transpose(function(tf.transpose(x, [0, 2, 3, 1])), [0, 3, 1, 2])

    def convolved(x, seed):
        padded = tf.pad(x, [[0, 0], [0, 0], [1, 1], [1, 1]])
        return layer(lambda y: tf.nn.conv2d(y, floats(3, 3, 4, 4, seed=seed), 1, "VALID"), padded) * floats(4, 1, 1)

    first = tf.nn.relu(convolved(x, 1))
    second = convolved(first * tf.sigmoid(tf.reduce_mean(first, [2, 3], keepdims=True)), 2) + first
    left, right = tf.split(layer(lambda y: tf.nn.max_pool(y, 2, 2, "SAME"), second), 2, 1)
    return convolved(tf.concat([right, left], 1), 3)


@pytest.mark.parametrize("shape", [[2, 4, 6, 7], [None, 4, None, None]])
def test_channels_first_graphs_are_transposed_only_at_their_ends(shape):
    names = op_names(check(channels_first_block, floats(2, 4, 6, 7), shapes=[shape]))
    assert (names.count("Transpose"), names.count("Mul")) == (2, 1)


@pytest.mark.parametrize("shape", [[2, 4, 5, 3], [None, 4, 5, 3], *OPEN_IMAGE])
@pytest.mark.parametrize("down, across", [(2, 2), (3, 41)])
def test_repeated_rows_and_columns_are_one_resize(shape, down, across):
    case = Case(lambda x: tf.repeat(tf.repeat(x, down, 1), across, 2), floats(2, 4, 5, 3), shapes=[shape])
    names = op_names(case.check(on=EVERYWHERE[::-1], tolerance=0))
    assert "ResizeNearest" in names and "Tile" not in names


@pytest.mark.parametrize("dtype", [np.float32, np.uint16])
def test_an_image_too_small_for_a_window_is_an_error(dtype):
    def image(*sizes):
        return ints(*sizes, 3, low=0, dtype=dtype)

    def network(x):
        x = tf.nn.conv2d(
            tf.pad(tf.cast(x, tf.float32), [[0, 0], [1, 0], [0, 0], [0, 0]]), floats(3, 3, 3, 2), 2, "VALID"
        )
        return tf.nn.max_pool(tf.nn.relu(tf.nn.avg_pool(x, 2, 2, "SAME")), 2, 2, "VALID")

    conversion = check(network, image(1, 6, 7), shapes=OPEN_IMAGE, also=[[image(2, 20, 9)]])
    for small in (image(1, 5, 7), image(1, 6, 6)):
        with pytest.raises(RuntimeError, match="out of bounds"):
            run(conversion, "xnnpack", [[small]])


@pytest.mark.parametrize("place", ["branch", "after a crop"])
def test_an_image_too_small_for_a_window_is_an_error_wherever_it_is_made(place):
    def network(x, rows):
        if place == "branch":
            return tf.cond(rows > 0, lambda: tf.nn.max_pool(x, 3, 1, "VALID"), lambda: x)
        return tf.nn.max_pool(x[:, :rows], 3, 1, "VALID")

    conversion = check(network, floats(1, 5, 5, 3), np.int32(4), shapes=[*OPEN_IMAGE, []])
    with pytest.raises(RuntimeError, match="out of bounds"):
        run(conversion, "xnnpack", [[floats(1, 5 if place == "after a crop" else 1, 5, 3), np.int32(1)]])


def test_arithmetic_on_sizes_rounds_as_in_tensorflow():
    def function(x):
        size = tf.shape(x)[1]
        numbers = tf.stack([size, -size, 3 - size])
        ratios = tf.cast(numbers, tf.float32) / 8
        return [
            *(divide(numbers, by) for divide in (tf.math.floordiv, tf.math.floormod, tf.truncatediv) for by in (7, -7)),
            *(tf.cast(rounded(ratios), tf.int32) for rounded in (tf.identity, tf.round, tf.floor, tf.math.ceil)),
            tf.signal.frame(x, 16, 7, pad_end=True),
        ]

    check(function, floats(1, 20), shapes=[[None, None]], also=[[floats(2, 28)]], on=EVERYWHERE)


def test_ends_with_one_value_keep_their_names_in_openvino(tmp_path):
    case = Case(lambda x: [x, x, x * 2, x * 2, tf.size(x), tf.size(x), tf.rank(x) + 2], floats(3))
    case.convert(output_format="OPENVINO").save(tmp_path / "model.xml")
    results = openvino.Core().compile_model(tmp_path / "model.xml", "CPU")({"in0": floats(3)})
    for name, expected in zip(case.output_names, case.expected(case.inputs)):
        np.testing.assert_array_equal(results[name], expected)


@pytest.mark.parametrize("shape", [[2, 6, 3], [None, None, 3]])
def test_cache_slices_are_moved_to_fit(shape):
    def function(cache, entry, at):
        return xla.dynamic_update_slice(cache, entry, [0, at, 0]), xla.dynamic_slice(cache, [0, at, 0], [1, 2, 3])

    cache, entry = floats(2, 6, 3), floats(2, 2, 3)
    also = [[cache, entry, i32(at)] for at in (-1, 5)]
    check(function, cache, entry, i32(3), shapes=[shape, [2, 2, 3], []], also=also, on=EVERYWHERE)


@pytest.mark.parametrize(
    "step",
    [
        lambda cache, total: total,
        lambda cache, total: tf.concat([cache, total], 1),
        lambda cache, total: cache[:, 2:] + total,
    ],
    ids=["replaced", "growing", "emptied"],
)
def test_a_loop_variable_changes_its_shape_although_its_last_value_is_unread(step):
    def function(x, trips):
        def body(trip, result, cache):
            total = tf.reduce_sum(cache, 1, keepdims=True)
            return trip + 1, result + total, step(cache, total + 1)

        invariants = [tf.TensorShape(shape) for shape in ([], [3, 6], [3, None])]
        return tf.while_loop(lambda trip, *others: trip < trips, body, [0, x, x * 2], invariants)[1]

    check(function, floats(3, 6), i32(3), also=[[floats(3, 6), i32(0)]], on=EVERYWHERE)


def test_a_dilated_pool_with_an_open_batch():
    pooled = Case(
        lambda x: tf.nn.pool(x, [2], "MAX", None, "VALID", dilations=[2]), floats(3, 8, 3), shapes=[[None, 8, 3]]
    )
    pooled.check(on=EVERYWHERE)


def test_branches_that_only_swap_operands():
    def ordered(x):
        low, high = x[:, :1], x[:, 1:]
        return tf.cond(x[0, 0] <= x[0, 1], lambda: (low, high), lambda: (high, low))

    check(ordered, floats(3, 2), shapes=[[None, 2]], also=[[-floats(3, 2)]], on=EVERYWHERE)


def test_gradients_of_elu_and_selu():
    def gradients(slopes, x):
        elu, selu = tf.nn.elu(x), tf.nn.selu(x)
        return tf.raw_ops.EluGrad(gradients=slopes, outputs=elu), tf.raw_ops.SeluGrad(gradients=slopes, outputs=selu)

    check(gradients, floats(3, 5), floats(3, 5, seed=1), on=EVERYWHERE)
