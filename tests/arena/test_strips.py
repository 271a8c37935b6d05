"""Every way of cutting some operators into strips gives the bits that the whole operators give."""

import itertools

import pytest
import tensorflow as tf

from oracle import Case, floats
from small_networks import (
    assert_same_bits,
    conv,
    deconv,
    dense,
    depthwise,
    for_micro,
    run_in_arena,
    stored_inputs,
    weights,
)
from toco_py.targets.tflite.arena.regions import Choice, RegionSearch

IMAGE = (1, 23, 12, 4)


def resize(x, scale, method, **options):
    return getattr(tf.compat.v1.image, f"resize_{method}")(x, [n * scale for n in x.shape[1:3]], **options)


def pad(x, before, after, *mode, **value):
    return tf.pad(x, [[0, 0], [before, after], [after, before], [0, 0]], *mode, **value)


def two_outputs(x):
    skip = conv(x, 4)
    return skip, conv(tf.nn.max_pool2d(skip, 8, 8, "VALID"), 4)


def attention(x):
    keys = dense(x, 8)
    return tf.nn.softmax(tf.matmul(x, keys, transpose_b=True)) @ keys


CHAINS = {
    "convolutions": lambda x: conv(conv(conv(x, 6, 4), 4, 3, 2), 5, 2, padding="VALID"),
    "long strides": lambda x: conv(conv(conv(x, 4, 3, dilation=2), 4, 5, 3), 4, 1, 2),
    "depthwise": lambda x: depthwise(depthwise(conv(depthwise(x, multiplier=2), 6, 1), 5, 2), 2, 1, "VALID"),
    "pools": lambda x: tf.nn.max_pool2d(tf.nn.avg_pool2d(conv(x, 6, activation=tf.tanh), 3, 1, "SAME"), 3, 2, "SAME"),
    "residual": lambda x: tf.sigmoid(conv(conv(x, 8), 4) + x) * x - floats(23, 1, 4),
    "concatenation": lambda x: conv(tf.concat([conv(x, 3), x, conv(x, 2, 5)], 3), 4),
    "pads": lambda x: depthwise(pad(conv(pad(x, 9, 1, constant_values=1.5), 4, padding="VALID"), 2, 7), 3, 2, "VALID"),
    "mirrors": lambda x: pad(depthwise(pad(depthwise(x), 4, 2, "REFLECT"), padding="VALID"), 1, 5, "SYMMETRIC"),
    "crops": lambda x: depthwise(conv(x, 6)[:, 3:-2, 1:, 1:5])[:, :, ::2],
    "bilinear": lambda x: resize(depthwise(resize(conv(x, 4), 2, "bilinear", half_pixel_centers=True)), 4, "bilinear"),
    "nearest": lambda x: depthwise(
        resize(resize(x, 3, "nearest_neighbor", half_pixel_centers=True), 2, "nearest_neighbor")
    ),
    "uneven resize": lambda x: tf.image.resize(conv(x, 6), [31, 17]),
    "transposed": lambda x: deconv(deconv(conv(x, 4), 3, 3, 2, short=1), 4, 4, 2),
    "transposed, valid": lambda x: depthwise(deconv(deconv(x, 3, 5, 2, "VALID", 1), 4, 2, 3, "VALID")),
    "blocks": lambda x: conv(tf.nn.space_to_depth(depthwise(tf.nn.depth_to_space(conv(x, 8), 2)), 2), 4),
    "reductions": lambda x: tf.reduce_mean(tf.reduce_max(conv(x, 6), 2, keepdims=True) + conv(x, 6), 2),
    "global mean": lambda x: tf.reduce_mean(depthwise(conv(x, 6)), [1, 2]),
    "classes": lambda x: tf.argmax(conv(tf.nn.softmax(conv(x, 6)), 5), 3, tf.int32),
    "dense": lambda x: dense(tf.nn.relu(dense(tf.transpose(tf.reshape(x, [23, 48])), 32)), 7),
    "one dimension": lambda x: tf.nn.conv1d(
        tf.tanh(tf.nn.conv1d(x[:, :, 0], weights(5, 4, 8), 1, "SAME")), weights(3, 8, 4), 2, "SAME"
    ),
    "attention": lambda x: attention(tf.reshape(x, [1, 138, 8])),
    "two outputs": two_outputs,
}


def longest_cuts(search):
    """For each operator that ends a region and each axis, the longest region, unless a later one holds it."""
    for axis in range(4):
        stop = len(search.operators)
        while stop:
            regions = search.regions(stop, axis)
            start = min(regions, default=stop - 1)
            if regions and (rows := regions[start].rows) > 1:
                ways = itertools.product(regions[start].ways_with_edges(), {2, min(5, rows), min(13, rows)})
                yield from (Choice(start, stop, axis, edges, count) for edges, count in ways)
            stop = start


@pytest.mark.parametrize("inference_type", ["FLOAT", "INT8", "INT16"])
@pytest.mark.parametrize("name", CHAINS)
def test_strips_give_the_same_bits(name, inference_type):
    case = Case(CHAINS[name], floats(*IMAGE))
    conversion = for_micro(case, inference_type)
    feeds = [stored_inputs(conversion, case.inputs)]
    expected, _ = run_in_arena(conversion.file, feeds)
    search = RegionSearch(conversion.file.subgraphs[0], offline=False)
    choices = list(longest_cuts(search))
    assert any(choice.stop - choice.start > 1 for choice in choices)
    for choice, offline in zip(choices, itertools.cycle([False, True])):
        assert_same_bits(search, [choice], offline, feeds, expected)
