"""A later stage must not edit the graphs of an earlier one: validation and retries read them again."""

import numpy as np
import pytest
import tensorflow as tf

import toco_py
from oracle import Case, floats
from toco_py import stages
from toco_py.passes.simplify import simplify


def network(x):
    y = tf.nn.relu(tf.nn.conv2d(x, floats(3, 3, 4, 64), 1, "SAME") * floats(64) + floats(64, seed=1))
    y = tf.reduce_mean(tf.nn.max_pool2d(y, 2, 2, "VALID"), [1, 2])
    return tf.nn.softmax(y @ floats(64, 32))


def loop_and_selection(x):
    y = tf.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, tf.tanh(y @ floats(32, 32))), [0, network(x)])[1]
    y = tf.cond(y[0, 0] > 0, lambda: tf.math.log(tf.abs(y)), lambda: tf.math.rsqrt(y + 2))
    return tf.boolean_mask(y, ~tf.math.is_nan(y))


def described(model):
    """As it prints, and what printing leaves out."""
    arrays = [x for s in model for operator in s.graph.walk() for x in (*operator.inputs, *operator.outputs)]
    return [str(s.graph) for s in model], [(x, x.producer, x.shape, x.constant, id(x.quantization)) for x in arrays]


SAMPLES = {"in0": np.concatenate([floats(1, 8, 8, 4, seed=seed) for seed in range(8)])}
FLOAT16 = {"post_training_quantize": True, "quantize_to_float16": True}
OPTIONS = [
    {},
    FLOAT16,
    {"post_training_quantize": True},
    {"inference_type": "INT8", "calibration_data": SAMPLES},
    {"output_format": "OPENVINO"},
    {"output_format": "OPENVINO", "layout": "NCHW", **FLOAT16},
]


@pytest.mark.parametrize("options", OPTIONS, ids=" ".join)
@pytest.mark.parametrize("function", [network, loop_and_selection])
def test_converting_leaves_earlier_graphs_alone(function, options, monkeypatch, tmp_path):
    seen = []

    def recording_simplify(model):
        seen.append((model, described(model)))
        simplified = simplify(model)
        seen.append((simplified, described(simplified)))
        return simplified

    monkeypatch.setattr(stages, "simplify", recording_simplify)
    graph_def = Case(function, floats(1, 8, 8, 4)).graph.as_graph_def()
    result = toco_py.convert(graph_def, **options)
    result.save(tmp_path / ("model.xml" if "output_format" in options else "model.tflite"))
    assert len(seen) == 2
    for model, before in seen:
        assert described(model) == before
