"""Random graphs of layers, cut at random and given a memory plan, against the same graphs uncut."""

import random

import numpy as np
import pytest
import tensorflow as tf

from oracle import Case, floats
from small_networks import assert_same_bits, conv, deconv, depthwise, for_micro, run_in_arena, stored_inputs
from toco_py.targets.tflite.arena.regions import Choice, RegionSearch


def random_layer(rng, x, earlier):
    _, rows, columns, channels = x.shape
    size, stride = rng.randint(1, min(5, rows, columns)), rng.choice([1, 1, 2, 3]) if rows > 12 else 1
    padding = rng.choice(["SAME", "SAME", "VALID"]) if rows > 8 else "SAME"
    same = rng.choice([y for y in earlier if y.shape == x.shape])
    beside = rng.choice([y for y in earlier if y.shape[:3] == x.shape[:3]])
    layers = [
        lambda: conv(x, rng.choice([3, 4, 8]), size, stride, padding, activation=tf.tanh),
        lambda: conv(x, channels, size),
        lambda: depthwise(x, size, stride, padding),
        lambda: rng.choice([tf.nn.max_pool2d, tf.nn.avg_pool2d])(x, size, stride, padding),
        lambda: x + same,
        lambda: x * tf.sigmoid(same),
        lambda: x * tf.sigmoid(tf.reduce_mean(x, [1, 2], keepdims=True)),
        lambda: tf.concat([beside, x], 3) if channels < 16 else x[..., 2:6],
        lambda: tf.pad(x, [[0, 0], [rng.randint(0, 3), rng.randint(0, 3)], [0, 1], [0, 0]]),
        lambda: tf.nn.leaky_relu(tf.reshape(x, [1, columns, rows, channels])),
    ]
    if rows > 4:
        layers += [lambda: x[:, 1:] - x[:, :-1], lambda: tf.concat([x[:, 2:], -same[:, :2]], 1)]
    if rows < 24:
        layers += [
            lambda: deconv(x, 4, rng.randint(1, 5), 2, padding, rng.randint(0, 1)),
            lambda: tf.image.resize(x, [2 * rows, 2 * columns], rng.choice(["nearest", "bilinear"])),
            lambda: tf.concat([x, same], 1),
        ]
    return rng.choice(layers)()


def random_network(rng, x):
    tensors = [x]
    for _ in range(rng.randint(4, 12)):
        tensors.append(random_layer(rng, rng.choice(tensors[-1:] * 3 + tensors[-3:]), tensors))
    return [tensors[-1], rng.choice(tensors[1:-1])][: rng.randint(1, 2)]


def random_cuts(rng, search):
    stop = len(search.operators)
    while stop:
        axis = rng.choice([1, 1, 1, 2, 3])
        regions = search.regions(stop, axis)
        start = min(rng.choices(list(regions), k=3)) if regions else stop - 1
        if regions and (rows := regions[start].rows) > 1:
            yield Choice(start, stop, axis, rng.choice(regions[start].ways_with_edges()), rng.randint(2, min(rows, 12)))
        stop = start


@pytest.mark.parametrize("seed", range(24))
def test_random_networks(seed):
    rng = random.Random(seed)
    case = Case(lambda x: random_network(rng, x), floats(1, rng.randint(9, 40), rng.choice([8, 11, 16]), 4))
    conversion = for_micro(case, rng.choice(["FLOAT", "INT8", "INT16"]))
    feeds = [stored_inputs(conversion, [values]) for values in (case.inputs[0], np.flip(case.inputs[0]).copy())]
    expected, _ = run_in_arena(conversion.file, feeds)
    search = RegionSearch(conversion.file.subgraphs[0], offline=True)
    for choices in [[], *(list(random_cuts(rng, search))[::-1] for _ in range(5))]:
        assert_same_bits(search, choices, True, feeds, expected)
