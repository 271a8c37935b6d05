import math

import pytest
import tensorflow as tf

from oracle import check, floats, op_names

X, ALPHA = floats(2, 5, 4) * 3, floats(4)
ROOT = math.sqrt(2 / math.pi)

RECOGNISED = {
    "gelu": (lambda x: tf.nn.gelu(x), "Gelu"),
    "gelu by erf": (lambda x: x * (0.5 * (1.0 + tf.math.erf(x / math.sqrt(2)))), "Gelu"),
    "gelu by halves": (lambda x: x * (0.5 + 0.5 * tf.math.erf(x * math.sqrt(0.5))), "Gelu"),
    "gelu by tanh": (lambda x: tf.nn.gelu(x, approximate=True), "Gelu"),
    "gelu, factored": (lambda x: 0.5 * x * (1 + tf.tanh(x * ROOT * (1 + 0.044715 * x * x))), "Gelu"),
    "hard swish": (lambda x: x * tf.nn.relu6(x + 3) * (1 / 6), "HardSwish"),
    "hard swish by division": (lambda x: x * (tf.nn.relu6(3 + x) / 6), "HardSwish"),
    "prelu of keras": (lambda x: tf.nn.relu(x) + -ALPHA * tf.nn.relu(-x), "PRelu"),
    "prelu by difference": (lambda x: tf.nn.relu(x) - ALPHA * tf.nn.relu(-x), "PRelu"),
    "prelu by abs": (lambda x: tf.nn.relu(x) + ALPHA * (x - tf.abs(x)) * 0.5, "PRelu"),
    "prelu by bounds": (lambda x: tf.maximum(0.0, x) + ALPHA * tf.minimum(0.0, x), "PRelu"),
    "leaky relu": (lambda x: tf.maximum(0.1 * x, x), "LeakyRelu"),
    "relu6 by bounds": (lambda x: tf.minimum(tf.maximum(x, 0.0), 6.0), "Clamp"),
    "two scales": (lambda x: x * 3 / ALPHA, "Mul"),
}
NEAR_MISSES = {
    "other shift": lambda x: x * tf.nn.relu6(x + 2) / 6,
    "other scale": lambda x: x * tf.nn.relu6(x + 3) * 0.16667,
    "other argument": lambda x: 0.5 * x * (1 + tf.math.erf(x * 0.7)),
    "other operand": lambda x: tf.nn.relu(x) + ALPHA * tf.nn.relu(-x * x),
    "steep slope": lambda x: tf.maximum(2.0 * x, x),
    "enlarging slope": lambda x: tf.nn.relu(x) - floats(3, 1, 1, 4) * tf.nn.relu(-x),
    "crossed bounds": lambda x: tf.maximum(tf.minimum(x, -1.0), 0.0),
    "rounding by a large shift": lambda x: (x * 2 + 12582912.0) + -12582912.0,
    "scales that overflow together": lambda x: x * 1e-30 * 1e30 * 1e30,
}


@pytest.mark.parametrize("name", RECOGNISED)
def test_spelling_becomes_one_operator(name):
    function, op = RECOGNISED[name]
    assert op_names(check(function, X)) == [op]


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_near_miss_keeps_its_meaning(name):
    assert len(op_names(check(NEAR_MISSES[name], X, tolerance=2e-6))) > 1
