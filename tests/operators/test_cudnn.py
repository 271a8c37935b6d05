"""Recurrent layers as a GPU exports them. TensorFlow has no CPU kernel for these, so Keras's layers are the oracle."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras.src.backend.tensorflow import rnn
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import toco_py
from operators.rows import i32, raw
from oracle import EVERYWHERE, Case, assert_close, floats, op_names, run

X, LENGTHS = floats(3, 5, 4), i32([5, 2, 4])
UNITS = 3


def compare(case, expected):
    for runtime in EVERYWHERE:
        result = case.convert(output_format="OPENVINO" if runtime == "openvino" else "TFLITE")
        for got, want in zip(run(result, runtime, [case.inputs])[0], tf.nest.flatten(expected), strict=True):
            assert_close(got, want, label=runtime)
    return result


def randomized(layer, x):
    layer(x)
    layer.set_weights([floats(*w.shape, seed=at) / 2 for at, w in enumerate(layer.weights)])
    return layer


@pytest.mark.parametrize(("kind", "is_masked"), [(keras.layers.LSTM, True), (keras.layers.GRU, False)])
def test_keras_layers(monkeypatch, kind, is_masked):
    layer = randomized(keras.layers.Bidirectional(kind(UNITS, return_sequences=True, return_state=True)), X)

    def model(x, lengths):
        return layer(x, mask=tf.sequence_mask(lengths, tf.shape(x)[1]) if is_masked else None)

    expected = model(X, LENGTHS)
    monkeypatch.setattr(rnn, "_is_gpu_available", lambda: True)
    monkeypatch.setattr(tf.sysconfig, "get_build_info", lambda: {"is_cuda_build": True, "is_rocm_build": False})
    specs = [tf.TensorSpec([None, None, 4]), tf.TensorSpec([None], tf.int32)]
    frozen = convert_variables_to_constants_v2(tf.function(model).get_concrete_function(*specs))
    case = Case(frozen, X, LENGTHS, shapes=[spec.shape for spec in specs])
    assert b"CudnnRNNV3" in case.data
    assert ("Select" in op_names(compare(case, expected))) == is_masked


def by_definition(mode, weights, biases, xs, h, c, lengths):
    """One sequence at a time, in the words of cuDNN's manual. Two layers, each in two directions."""
    h, c, each, gates = h.copy(), c.copy(), len(weights) // 4, len(biases) // 8
    sigmoid = lambda x: 1 / (1 + np.exp(-x))  # noqa: E731
    for layer in range(2):
        ys = np.zeros((*xs.shape[:2], 2, h.shape[2]), np.float32)
        for direction, row in np.ndindex(2, xs.shape[1]):
            at = 2 * layer + direction
            w, bias = weights[at * each : (at + 1) * each], biases[at * 2 * gates :]
            for time in range(lengths[row])[:: -1 if direction else 1]:
                z = [w[g] @ (xs[time, row] if g < gates else h[at, row]) + bias[g] for g in range(2 * gates)]
                total = [x + y for x, y in zip(z, z[gates:])]
                if mode == "lstm":
                    c[at, row] = sigmoid(total[1]) * c[at, row] + sigmoid(total[0]) * np.tanh(total[2])
                    new = sigmoid(total[3]) * np.tanh(c[at, row])
                    new = w[-1] @ new if each > 2 * gates else new
                elif mode == "gru":
                    update = sigmoid(total[1])
                    new = (1 - update) * np.tanh(z[2] + sigmoid(total[0]) * z[5]) + update * h[at, row]
                else:
                    new = np.tanh(total[0]) if mode == "rnn_tanh" else np.maximum(total[0], 0)
                h[at, row] = ys[time, row, direction] = new
        xs = ys.reshape(*xs.shape[:2], -1)
    return [xs, h, c] if mode == "lstm" else [xs, h]


@pytest.mark.parametrize(
    ("op", "mode", "gates", "projection"),
    [("", "lstm", 4, 0), ("V2", "rnn_relu", 1, 0), ("", "rnn_tanh", 1, 0), ("V3", "gru", 3, 0), ("V3", "lstm", 4, 2)],
)
def test_stacked_layers_from_canonical_weights(op, mode, gates, projection):
    width, xs = projection or UNITS, X.swapaxes(0, 1).copy()
    shapes = [
        shape
        for inputs in (4, 4, 2 * width, 2 * width)
        for shape in [(UNITS, inputs)] * gates + [(UNITS, width)] * gates + [(width, UNITS)] * bool(projection)
    ]
    weights = [floats(*shape, seed=at) / 2 for at, shape in enumerate(shapes)]
    biases = [floats(UNITS, seed=at) for at in range(8 * gates)]
    h, c = floats(4, 3, width), floats(4, 3, UNITS, seed=1)
    kind = {"rnn_mode": mode, "direction": "bidirectional"} | ({"num_proj": projection} if projection else {})
    layout = {"num_layers": 2, "num_units": UNITS, "input_size": 4, **kind}

    def model(xs, h, c, lengths):
        if projection:
            params = raw.CudnnRNNCanonicalToParamsV2(weights=weights, biases=biases, **layout)
            counts = {"num_params_weights": len(weights), "num_params_biases": len(biases)}
            canonical = raw.CudnnRNNParamsToCanonicalV2(params=params, **counts, **layout)
        else:
            params = raw.CudnnRNNCanonicalToParams(weights=weights, biases=biases, **layout)
            canonical = raw.CudnnRNNParamsToCanonical(params=params, num_params=len(weights), **layout)
        more = {"sequence_lengths": lengths} if op == "V3" else {}
        results = getattr(raw, f"CudnnRNN{op}")(input=xs, input_h=h, input_c=c, params=params, **kind, **more)
        size = raw.CudnnRNNParamsSize(T=tf.float32, S=tf.int32, **layout)
        return tuple(results[: 2 + (mode == "lstm")]), canonical.weights[-1], canonical.biases[1], size

    expected = by_definition(mode, weights, biases, xs, h, c, LENGTHS if op == "V3" else [5] * 3)
    size = i32([sum(x.size for x in weights + biases)])
    compare(Case(model, xs, h, c, LENGTHS), [expected, weights[-1], biases[1], size])


@pytest.mark.parametrize(
    ("size", "attributes", "message"),
    [
        (47, {}, "layers of these sizes have 51"),
        (51, {"dropout": 0.5}, "training=False"),
        (51, {"input_mode": "skip_input"}, "linear_input"),
        (51, {"time_major": False}, "time_major=True"),
    ],
)
def test_refusals(size, attributes, message):
    def model(x, h):
        operands = {"input": x, "input_h": h, "input_c": 0.0, "params": floats(size), "sequence_lengths": [2, 2]}
        return raw.CudnnRNNV3(**operands, rnn_mode="rnn_tanh", **attributes)[0]

    with pytest.raises(toco_py.ConversionError, match=message):
        Case(model, floats(2, 2, 4), floats(2, 2, UNITS)).convert()
