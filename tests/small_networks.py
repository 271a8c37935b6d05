"""Networks of the size that microcontrollers run, and a way to run them in TensorFlow Lite Micro."""

import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

import runtimes
from oracle import floats
from toco_py.targets.tflite.arena.estimate import estimate
from toco_py.targets.tflite.file.model_file import TFLiteFile


def weights(*shape, seed=0):
    return floats(*shape, seed=seed) * np.float32(np.sqrt(2 / np.prod(shape[:-1])))


def conv(x, channels, size=3, stride=1, padding="SAME", dilation=1, activation=tf.nn.relu):
    seed = len(x.graph.get_operations())
    kernel = weights(size, size, x.shape[-1], channels, seed=seed)
    return activation(tf.nn.conv2d(x, kernel, stride, padding, dilations=dilation) + floats(channels, seed=seed) / 8)


def depthwise(x, size=3, stride=1, padding="SAME", multiplier=1):
    kernel = floats(size, size, x.shape[-1], multiplier, seed=len(x.graph.get_operations())) / size
    return tf.nn.relu6(tf.nn.depthwise_conv2d(x, kernel, [1, stride, stride, 1], padding))


def deconv(x, channels, size, stride, padding="SAME", short=0):
    """With SAME, the result is `short` less than `stride` times the input; with VALID, that much more than it must."""
    _, *sides, depth = x.shape
    sides = [n * stride - short if padding == "SAME" else (n - 1) * stride + size + short for n in sides]
    return tf.nn.conv2d_transpose(x, weights(size, size, channels, depth), [1, *sides, channels], stride, padding)


def dense(x, units):
    return tf.matmul(x, weights(x.shape[-1], units, seed=len(x.graph.get_operations()))) + floats(units) / 8


def resnet(x):
    x = conv(x, 16)
    for channels, stride in ((16, 1), (32, 2), (64, 2)):
        y = conv(conv(x, channels, stride=stride), channels, activation=tf.identity)
        x = tf.nn.relu(y + (x if stride == 1 else conv(x, channels, 1, stride, activation=tf.identity)))
    return dense(tf.reduce_mean(x, [1, 2]), 10)


def unet(x):
    high = conv(conv(x, 8), 8)
    middle = conv(tf.nn.max_pool2d(high, 2, 2, "VALID"), 16)
    low = conv(tf.nn.max_pool2d(middle, 2, 2, "VALID"), 32)
    middle = conv(tf.concat([deconv(low, 16, 2, 2), middle], 3), 16)
    return conv(conv(tf.concat([tf.image.resize(middle, x.shape[1:3]), high], 3), 8), 2, 1, activation=tf.identity)


def keyword_spotter(x):
    x = conv(x, 96, 5)
    for stride in (2, 1, 1):
        x = conv(depthwise(x, stride=stride), 96, 1)
    return tf.nn.softmax(dense(tf.reduce_mean(x, [1, 2]), 12))


def for_micro(case, inference_type, **options):
    if inference_type != "FLOAT":
        options |= {"inference_type": inference_type, "calibration_data": [case.inputs], "min_snr": -100}
    return case.convert(**{"device": "MICRO"} | options)


def stored_inputs(conversion, values):
    arrays = conversion.model[0].graph.inputs
    return [x.quantization.stored(v, x.dtype) if x.quantization else v for x, v in zip(arrays, values)]


def run_in_arena(file, feeds, size=None):
    """The outputs for each feed, and the interpreter's own figure. By default, the arena has the estimated size."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.tflite"
        with path.open("wb") as stream:
            file.write([stream])
        *results, used = runtimes.run("micro_arena", path, feeds, size or file.arena.bytes)
    return results, used


def assert_same_bits(search, choices, offline, feeds, expected):
    """In these strips, the model gives the expected results in the estimated arena."""
    plan = estimate([search.apply(choices)], offline)
    file = TFLiteFile(plan.subgraphs, None)
    file.metadata = plan.metadata
    results, used = run_in_arena(file, feeds, plan.arena.bytes)
    np.testing.assert_equal(results, expected, str(choices))
    assert used <= plan.arena.in_use <= 1.1 * used
