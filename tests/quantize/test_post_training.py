import numpy as np
import pytest
import tensorflow as tf

import toco_py
from oracle import Case, assert_close, floats, ints, op_names, run
from toco_py import ConversionError
from toco_py.interpreter import Interpreter
from toco_py.quantize import equalization
from toco_py.quantize.regions import left_in_float

X = floats(1, 12, 12, 8)
SAMPLES = [floats(*X.shape, seed=seed) for seed in range(1, 17)]
FLOAT_ENDS = {"inference_input_type": "FLOAT", "inference_output_type": "FLOAT"}


def conv(x, outputs, size=3, seed=0):
    return tf.nn.conv2d(x, floats(size, size, x.shape[-1], outputs, seed=seed) / (size * x.shape[-1] ** 0.5), 1, "SAME")


def network(x):
    y = tf.nn.relu6(conv(x, 128) + floats(128))
    y = tf.nn.relu(tf.nn.depthwise_conv2d(y, floats(3, 3, 128, 1) / 3, [1] * 4, "SAME"))
    y = tf.nn.conv2d_transpose(tf.nn.max_pool2d(y, 2, 2, "SAME"), floats(2, 2, 16, 128) / 10, [1, 12, 12, 16], 2)
    return tf.reshape(y, [-1, 64]) @ floats(64, 32)


def decibels(case, conversion, feed=None):
    """The lower signal-to-noise ratio of LiteRT's two sets of kernels."""
    feed = feed or case.inputs
    want = case.expected(feed)[0]
    noise = max(np.mean((run(conversion, runtime, [feed])[0][0] - want) ** 2) for runtime in ("xnnpack", "plain"))
    return 10 * np.log10(np.mean(want**2) / max(noise, 1e-30))


def calibrated(case, kind="INT8", samples=SAMPLES, **options):
    return case.convert(inference_type=kind, calibration_data=samples, **FLOAT_ENDS | options)


@pytest.mark.parametrize(
    ("option", "share", "least"), [("quantize_to_float16", 0.55, 60), ("post_training_quantize", 0.33, 33)]
)
def test_smaller_weights(option, share, least):
    case = Case(network, X)
    result = case.convert(**{option: True})
    assert len(result.to_bytes()) < share * len(case.convert().to_bytes())
    assert decibels(case, result) > least


@pytest.mark.parametrize(
    ("option", "scaling"), [("quantize_to_float16", []), ("post_training_quantize", ["Gather", "Mul"])]
)
def test_an_embedding_is_widened_after_the_lookup(option, scaling):
    case = Case(lambda ids: tf.gather(floats(500, 16), ids), ints(7, low=0))
    result = case.convert(**{option: True})
    assert (op_names(result), decibels(case, result) > 35) == (["Gather", "Requantize", *scaling], True)


@pytest.mark.parametrize("scale", [1e6, 1e-9])
def test_weights_outside_float16_stay_float32(scale):
    case = Case(lambda x: x @ (floats(40, 40) * scale), floats(2, 40))
    assert decibels(case, case.convert(quantize_to_float16=True)) > 100


@pytest.mark.parametrize("kind", ["INT8", "UINT8"])
def test_a_calibrated_network_is_integer_only(kind):
    case = Case(network, X, shapes=[[None, 12, 12, 8]])
    result = calibrated(case, kind, integer_only=True)
    assert decibels(case, result) > 27
    ours = Interpreter().run(result.model[0].graph, [X])[0]
    assert np.abs(ours - run(result, "plain", [[X]])[0][0]).mean() < 0.02 * np.abs(ours).mean()


KERNELS = {
    "residual": lambda y: tf.nn.relu(y + conv(y, 8)) - y * 0.5,
    "gate": lambda y: y * tf.sigmoid(tf.reduce_mean(y, [1, 2], keepdims=True)),
    "concat": lambda y: tf.concat([y, tf.tanh(y), conv(y, 3) * 4], 3),
    "pools": lambda y: tf.nn.avg_pool2d(y, 3, 1, "SAME") + tf.nn.max_pool2d(tf.nn.relu(y), 3, 1, "SAME"),
    "pads": lambda y: tf.pad(tf.pad(y, [[0, 0], [1, 2], [0, 1], [0, 0]], constant_values=7), [[0, 1]] * 4),
    "mirror": lambda y: tf.pad(y, [[0, 0], [1, 2], [2, 1], [0, 0]], "REFLECT"),
    "resize": lambda y: tf.image.resize(y, [20, 17]) + tf.image.resize(y, [20, 17], "nearest"),
    "moves": lambda y: tf.tile(tf.transpose(tf.nn.depth_to_space(y, 2), [0, 2, 1, 3])[:, ::2, 1:], [1, 2, 1, 1]),
    "gather": lambda y: tf.gather_nd(tf.gather(tf.reverse(y, [1]), [3, 1], axis=2), [[0, 1], [0, 5]]),
    "bounds": lambda y: tf.maximum(tf.minimum(y, 0.7), conv(y, 8)) + tf.reduce_max(y, 3, keepdims=True),
    "sum": lambda y: tf.reduce_sum(y, 1) + tf.reduce_min(y, 2),
    "leaky": lambda y: tf.nn.leaky_relu(y) + tf.nn.relu(y) - floats(8) * tf.nn.relu(-y),
    "smooth": lambda y: tf.nn.gelu(y) + tf.nn.elu(y) + y * tf.nn.relu6(y + 3) / 6 + tf.abs(y) + tf.exp(y * 0.2),
    "softmax": lambda y: tf.nn.softmax(y) + tf.nn.log_softmax(y) * 0.1,
    "product": lambda y: tf.matmul(y, y, transpose_b=True),
    "top": lambda y: tf.math.top_k(y, 3).values,
    "groups": lambda y: tf.nn.conv2d(y, floats(1, 1, 4, 6), 1, "SAME"),
    "dead channels": lambda y: tf.nn.relu(tf.nn.conv2d(y, floats(1, 1, 8, 3) * [1e-9, 0, 1], 1, "SAME") + [3, 0, 0]),
    "vanishing": lambda y: tf.nn.relu6(conv(y * 1e-9, 8)) + y,
    "dead layer": lambda y: tf.nn.relu(conv(y, 8) - 99) + y,
}


@pytest.mark.parametrize("name", KERNELS)
def test_integer_kernel(name):
    case = Case(lambda x: KERNELS[name](conv(x, 8, seed=1)), X)
    assert decibels(case, calibrated(case, integer_only=True)) > 24
    assert decibels(case, calibrated(case, "UINT8")) > 24


@pytest.mark.parametrize(("ends", "dtype"), [(None, np.int8), ("UINT8", np.uint8)])
def test_integer_ends(ends, dtype):
    case = Case(lambda x: conv(x, 4), X)
    result = calibrated(case, inference_input_type=ends, inference_output_type=ends)
    (x,), (y,) = result.model[0].graph.inputs, result.model[0].graph.outputs
    [[got]] = run(result, "xnnpack", [[x.quantization.stored(X, dtype)]])
    assert got.dtype == dtype
    assert np.abs(y.quantization.real(got) - case.expected([X])[0]).mean() < y.quantization.scale[0]


def test_equalisation_helps_weak_channels(monkeypatch):
    gains = np.float32([1, 0.02] * 4)
    case = Case(
        lambda x: conv(
            tf.nn.depthwise_conv2d(tf.nn.relu(conv(x, 8) * gains), (1 / gains).reshape(1, 1, 8, 1), [1] * 4, "SAME"), 4
        ),
        X,
    )
    options = {"integer_only": True, "min_snr": -100}
    equalised = decibels(case, calibrated(case, **options))
    monkeypatch.setattr(equalization, "STRENGTHS", ())
    assert equalised > decibels(case, calibrated(case, **options)) + 10


def test_a_mask_that_calibration_never_saw_still_works():
    def attention(x, mask):
        y = conv(x, 8)
        return tf.nn.softmax(tf.matmul(y, y, transpose_b=True) * 0.1 + tf.cast(1 - mask, tf.float32) * -1e9) @ y

    case = Case(attention, X, np.int32([1] * 5 + [0] * 7))
    assert decibels(case, calibrated(case, samples=[[x, np.ones(12, np.int32)] for x in SAMPLES])) > 25


def test_operators_without_a_kernel_stay_float_or_become_tables():
    case = Case(lambda x: conv(tf.sin(conv(x, 8), "wave"), 4), X)
    result = calibrated(case)
    assert [operator.source for operator in left_in_float(result.model)] == ["wave"]
    assert decibels(case, result) > 30
    assert decibels(case, calibrated(case, integer_only=True)) > 30


@pytest.mark.parametrize(
    ("samples", "message"),
    [([], "no samples"), ([X * np.nan], "NaN"), ([X[0, 0]], "shape"), ([X.astype(int)], "int64"), (None, "no range")],
)
def test_unusable_calibration_data_is_refused(samples, message):
    with pytest.raises(ConversionError, match=message):
        calibrated(Case(network, X), samples=samples)


SWAMPED = {
    "a mask": lambda y: tf.nn.softmax(tf.matmul(y, y, transpose_b=True) * 0.2 - 1000 * np.tri(12, k=-1, dtype="f")) @ y,
    "low padding": lambda y: tf.nn.max_pool2d(
        tf.pad(y, [[0, 0], [1, 1], [1, 1], [0, 0]], constant_values=-1000), 3, 1, "VALID"
    ),
    "a flat softmax": lambda y: tf.nn.softmax(tf.reshape(y, [1, -1]) * 0.3) @ (floats(1152, 8) + 1),
    "a steep log-softmax": lambda y: tf.nn.log_softmax(y * 10),
}


@pytest.mark.parametrize("name", SWAMPED)
def test_what_its_grid_would_wipe_out_stays_float(name):
    case = Case(lambda x: SWAMPED[name](conv(x, 8)), X)
    assert decibels(case, calibrated(case)) > 25


def test_scores_survive_beside_boxes_in_pixels():
    case = Case(lambda x: tf.concat([tf.sigmoid(conv(x, 4)) * 640, tf.sigmoid(conv(x, 1))], 3), X)
    [[got]] = run(calibrated(case), "xnnpack", [[X]])
    assert np.abs(got - case.expected([X])[0])[..., 4].max() < 0.03


def test_calibration_sees_the_state_that_another_signature_leaves(tmp_path):
    module, weights = tf.Module(), floats(8, 8)
    module.memory = tf.Variable(tf.zeros([1, 8]))
    functions = {
        "keep": lambda x: {"kept": module.memory.assign(x) * 1.0},
        "recall": lambda x: {"y": module.memory @ weights + x * 0.01},
        "reset": lambda: {"kept": module.memory.assign(tf.zeros([1, 8])) * 1.0},
    }
    signatures = {
        key: tf.function(function, [tf.TensorSpec([1, 8])] * (key != "reset"), autograph=False)
        for key, function in functions.items()
    }
    tf.saved_model.save(module, str(tmp_path), signatures)
    rows = floats(16, 1, 8)
    samples = [(key, {"x": x}) for x in rows for key in ("keep", "recall")]
    model = toco_py.convert(
        tmp_path,
        saved_model_signature_key=list(functions),
        inference_type="INT8",
        calibration_data=samples,
        **FLOAT_ENDS,
    ).model
    graphs, interpreter = {signature.key: signature.graph for signature in model}, Interpreter()
    interpreter.run(graphs["keep"], [rows[0]])
    assert_close(interpreter.run(graphs["recall"], [rows[0]])[0], rows[0] @ weights + rows[0] * 0.01, 0.05)
