"""Profiles, held against the runtimes that they describe."""

import numpy as np
import pytest
import tensorflow as tf

import runtimes
import toco_py
from oracle import Case, floats
from toco_py.ops.activations import Tanh
from toco_py.passes.legalize import legalize
from toco_py.targets import target_for


def convolve(x, size=3, stride=1):
    return tf.nn.conv2d(x, floats(size, size, 32, 32) / 8, stride, "SAME")


LAYERS = {
    "activations": lambda x: [f(x) for f in (tf.nn.relu, tf.tanh, tf.sigmoid, tf.nn.elu, tf.nn.gelu, tf.nn.leaky_relu)],
    "hard swish": lambda x: x * tf.nn.relu6(x + 3) / 6,
    "functions": lambda x: [tf.abs(x), tf.exp(x), tf.sin(x), tf.floor(x), tf.maximum(x, tf.tanh(x)), tf.sign(x)],
    "pools": lambda x: [pool(x, size, 2, "SAME") for pool in (tf.nn.max_pool, tf.nn.avg_pool) for size in (1, 3)],
    "reductions": lambda x: [f(x, [1, 2]) for f in (tf.reduce_mean, tf.reduce_sum, tf.reduce_max)],
    "attention": lambda x: tf.nn.softmax(tf.matmul(x, x, transpose_b=True)) @ x,
    "depthwise": lambda x: tf.nn.depthwise_conv2d(x, floats(7, 7, 32, 1), [1] * 4, "SAME"),
    "transposed": lambda x: [tf.nn.conv2d_transpose(x, floats(n, n, 4, 32), [1, 8, 8, 4], 2) for n in (1, 3)],
    "moves": lambda x: [x[:, 1:], x[:, ::2], tf.transpose(x, [0, 2, 1, 3]), tf.tile(x, [1, 2, 1, 1]), tf.argmax(x, 1)],
    "resizing": lambda x: [tf.image.resize(x, [7, 7], method) for method in ("bilinear", "nearest")],
    "strided": lambda x: convolve(x, size=1, stride=2),
}
SAMPLES = floats(4, 1, 4, 4, 32)
MODES = {
    "float": {},
    "float16": {"quantize_to_float16": True},
    "weights": {"post_training_quantize": True},
    "int8": {"inference_type": "INT8", "calibration_data": SAMPLES},
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", LAYERS)
def test_the_report_lists_what_the_real_xnnpack_leaves(name, mode, tmp_path):
    def network(x):
        results = tf.nest.flatten(LAYERS[name](convolve(x) + convolve(x, size=1)))
        return [convolve(y) if y.shape.rank == 4 and y.shape[-1] == 32 else y for y in results]

    conversion = Case(network, SAMPLES[0]).convert(**MODES[mode])
    conversion.save(path := tmp_path / "model.tflite")
    listed = [group["operator"] for group in conversion.report["not_in_xnnpack"] for _ in range(group["count"])]
    assert sorted(listed) == sorted(runtimes.run("xnnpack_plan", path, []))


def test_a_profile_decides_which_kernels_and_sizes_are_legal():
    conversion = Case(tf.tanh, np.float32([1, 2]), shapes=[[None]]).convert()
    profile = target_for(conversion.options).profile.legal
    with pytest.raises(toco_py.ConversionError, match=r"cannot run: float32\[\?\] has an open size \(node 'Tanh'\)"):
        legalize(conversion.simplified, profile._replace(static_shapes=True))
    without_tanh = {kind: kernel for kind, kernel in profile.kernels.items() if kind is not Tanh}
    with pytest.raises(toco_py.ConversionError, match="cannot run: Tanh"):
        legalize(conversion.simplified, profile._replace(kernels=without_tanh))
