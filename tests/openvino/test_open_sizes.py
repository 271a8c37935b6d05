"""Sizes that only the run knows, and that may be 0."""

import numpy as np
import pytest
import tensorflow as tf

import toco_py
from oracle import EVERYWHERE, Case, check, floats

ON = ["openvino"]
ROW = np.float32([[0, 1, 2, 3, 4]])

AFTER_SELECTION = {
    "a product with ones": lambda y: tf.stack([y[:, :1] * ROW, ROW * tf.ones_like(y[:, :1])], -1),
    "a sum with a fill": lambda y: tf.fill([tf.shape(y)[0], 1], 2.0) + ROW,
    "a broadcast": lambda y: tf.maximum(tf.broadcast_to(y[:, :1], tf.shape(y)), ROW[:, :1]),
    "a broadcast row": lambda y: y[:, :1] - tf.broadcast_to(tf.reduce_sum(y), [1, 5]),
    "a tile": lambda y: tf.tile(ROW, [tf.shape(y)[0], 1]) * ROW,
    "one-hot rows": lambda y: tf.one_hot(tf.argmax(y, 1), 6) * 2,
    "a dense layer": lambda y: tf.nn.softmax(y @ floats(6, 3)),
    "a convolution": lambda y: tf.nn.max_pool(
        tf.nn.conv2d(tf.reshape(y, [-1, 2, 3, 1]), floats(2, 2, 1, 3), 1, "SAME"), 2, 1, "VALID"
    ),
    "a resize": lambda y: tf.image.resize(tf.reshape(y, [-1, 2, 3, 1]), [4, 5]),
    "a normalisation": lambda y: (y - tf.reduce_mean(y, 1, True)) / tf.sqrt(tf.math.reduce_variance(y, 1, True) + 0.1),
    "pairs": lambda y: tf.reduce_sum(y[:, None] * y[None], -1) + tf.matmul(y, y, transpose_b=True),
    "a sort": lambda y: tf.gather(y, tf.argsort(y[:, 0])),
    "padding": lambda y: tf.pad(tf.cumsum(y), [[0, 4 - tf.shape(y)[0]], [0, 0]]),
    "suppression": lambda y: tf.image.non_max_suppression(y[:, :4], y[:, 4], 3),
}


@pytest.mark.parametrize("name", AFTER_SELECTION)
def test_a_selection_may_be_empty(name):
    x = floats(4, 6)
    x[:, 0] = 1, -1, 2, 3
    check(lambda x: AFTER_SELECTION[name](tf.boolean_mask(x, x[:, 0] > 0)), x, also=[[-abs(x)]], on=ON)


def test_minus_one_beside_zero():
    def function(x, shape):
        count = tf.shape(x)[0]
        return [tf.reshape(x, sizes) for sizes in ([count, -1], [count, -1, 2, 2], [-1, count, 2], shape)]

    empties = [[floats(0, 5, 4), np.int32([0, -1])], [floats(2, 0, 4), np.int32([-1, 4])]]
    check(function, floats(2, 3, 4), np.int32([-1, 6]), shapes=[[None, None, 4], [2]], also=empties, on=ON)


def test_boxes_of_open_width():
    boxes, scores = floats(9, 4), floats(9)
    shapes, also = [[None, None], [None]], [[boxes[:0], scores[:0]]]
    check(lambda *both: tf.image.non_max_suppression(*both, 5, 0.2), boxes, scores, shapes=shapes, also=also, on=ON)


CONVOLUTIONS = [
    lambda x, k: tf.nn.conv2d(x, k, 1, "SAME"),
    lambda x, k: tf.nn.conv2d_transpose(x, k, [1, 8, 8, tf.shape(k)[2]], 2),
]


@pytest.mark.parametrize("convolve", CONVOLUTIONS)
def test_a_filter_with_open_channels(convolve):
    check(convolve, floats(1, 4, 4, 3), floats(2, 3, 3, 3), shapes=[[1, 4, 4, 3], [2, 3, None, None]], on=EVERYWHERE)


@pytest.mark.parametrize("convolve", CONVOLUTIONS)
def test_a_filter_with_an_open_window_runs_in_tflite_alone(convolve):
    case = Case(convolve, floats(1, 4, 4, 3), floats(2, 3, 3, 3), shapes=[[1, 4, 4, 3], [None] * 4])
    case.check()
    with pytest.raises(toco_py.ConversionError, match="--input_shapes"):
        case.convert(output_format="OPENVINO")
