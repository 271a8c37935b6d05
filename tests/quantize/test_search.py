"""Measuring the error, and choosing a scheme for each operator."""

import itertools
import json

import numpy as np
import pytest
import tensorflow as tf
from threadpoolctl import threadpool_info, threadpool_limits

import toco_py
from oracle import Case, floats
from quantized_models import SAMPLES, X, calibrated, conv, decibels, network
from toco_py.cli import main
from toco_py.interpreter import Interpreter
from toco_py.quantize import equalization, gradients, rounding
from toco_py.quantize.min_cut import Network

OUTLIER = np.float32([3000] + [1] * 63)


def schemes(result, kind):
    return [each["scheme"] for each in result.report["quantization"]["operators"] if each["operator"] == kind]


def with_outlier():
    """One input is far larger than the rest, and its weights are as much smaller."""
    case = Case(
        lambda x: tf.nn.relu(x @ (floats(64, 64) / OUTLIER[:, None])) @ floats(64, 256), floats(8, 64) * OUTLIER
    )
    return case, [floats(8, 64, seed=seed) * OUTLIER for seed in range(1, 17)]


def test_the_measured_error_is_the_runtimes():
    case = Case(network, X)
    result = calibrated(case)
    assert result.snr_db["out0"] == pytest.approx(decibels(case, result, SAMPLES[:1]), abs=1.5)
    assert set(schemes(result, "Conv")) == {"8-bit activations"}


def test_only_the_layer_that_8_bits_would_ruin_gets_more():
    case, samples = with_outlier()
    result = calibrated(case, samples=samples)
    assert decibels(case, result) > 30
    assert sorted(scheme == "float16 weights" for scheme in schemes(result, "Dense")) == [False, True]


def test_a_ruined_model_is_refused_and_a_good_one_is_described(tmp_path, capsys):
    case, samples = with_outlier()
    graph, data, output, report = (tmp_path / name for name in ("graph.pb", "x.npy", "model.tflite", "report.json"))
    graph.write_bytes(case.data)
    np.save(data, samples)
    output.write_bytes(b"old")
    flags = [f"--input_file={graph}", f"--output_file={output}", "--inference_type=INT8", f"--calibration_data={data}"]
    assert (main(flags), output.read_bytes()) == (3, b"old")
    assert "float inputs and outputs" in capsys.readouterr().err
    assert main([*flags, "--min_snr=-20"]) == 0
    assert main([*flags, "--inference_input_type=FLOAT", f"--report={report}"]) == 0
    snr, text = json.loads(report.read_text())["quantization"]["snr_db"]["out0"], capsys.readouterr().err
    assert snr > 20
    assert f"calibration samples: out0 {snr:.1f} dB" in text
    assert "With float16 weights:\n  Dense 1" in text


def test_a_float_model_is_no_answer_to_a_high_minimum():
    with pytest.raises(toco_py.AccuracyError, match="--min_snr is 70"):
        calibrated(Case(network, X), min_snr=70)


def test_an_integer_only_model_is_rescued_by_int16():
    gains = np.float32([300] + [1] * 7)
    case = Case(lambda x: conv(tf.abs(conv(x, 8) * gains)[..., 1:], 4), X)
    result = calibrated(case, integer_only=True)
    assert decibels(case, result) > 20
    assert "16-bit activations" in schemes(result, "Conv")
    assert set(schemes(calibrated(case, integer_only=True, min_snr=-10), "Conv")) == {"8-bit activations"}


def test_a_product_of_activations_stays_float_since_that_is_faster():
    def attention(x):
        q, k, v = (x @ (floats(64, 64, seed=seed) / 16) for seed in range(3))
        return tf.nn.softmax(tf.matmul(q, k, transpose_b=True)) @ v

    result = calibrated(Case(attention, floats(1, 96, 64)), samples=floats(4, 1, 96, 64))
    assert schemes(result, "MatMul") == ["float"] * 2
    assert "float" not in schemes(result, "Dense")


@pytest.mark.parametrize("activation", [tf.nn.silu, lambda y: y * tf.nn.relu6(y + 3) / 6])
def test_channel_scales_pass_through_a_gate(activation, monkeypatch):
    gains = np.float32([30, 0.5] * 4)
    restoring = (1 / gains).reshape(1, 1, 8, 1)
    case = Case(
        lambda x: conv(tf.nn.depthwise_conv2d(activation(conv(x, 8) * gains), restoring, [1] * 4, "SAME"), 4), X
    )
    scaled = decibels(case, calibrated(case, integer_only=True, min_snr=-100))
    monkeypatch.setattr(equalization, "STRENGTHS", ())
    assert scaled > decibels(case, calibrated(case, integer_only=True, min_snr=-100)) + 6


def test_rounding_errors_cancel_on_correlated_data(monkeypatch):
    def sample(seed):
        return floats(32, 8, seed=seed) @ floats(8, 128) + floats(32, 128, seed=seed) * 0.1

    case = Case(lambda x: x @ floats(128, 64), sample(0))
    options = {"post_training_quantize": True, "weight_bits": 4, "calibration_data": list(map(sample, range(1, 33)))}
    compensated = decibels(case, case.convert(**options))
    monkeypatch.setattr(rounding, "MAX_INPUTS", {4: 0})
    assert compensated > decibels(case, case.convert(**options)) + 6


def test_random_numbers_are_not_taken_for_noise():
    case = Case(lambda x: conv(conv(x, 8) + tf.random.normal(X.shape), 4), X)
    assert calibrated(case).snr_db["out0"] > 25


def test_a_class_is_judged_by_the_scores_that_choose_it():
    result = calibrated(Case(lambda x: tf.argmax(tf.identity(conv(x, 8), "scores"), 3), X))
    assert [20 < snr < 60 for snr in result.snr_db.values()] == [True]


def test_blas_has_one_thread_while_calibrating():
    threads = set()

    def samples():
        threads.update(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
        yield X

    with threadpool_limits(2):
        calibrated(Case(lambda x: conv(x, 4), X), samples=samples)
    assert threads == {1}


@pytest.mark.parametrize("name", ["grouped", "depthwise", "dense"])
def test_int8_weights_stay_in_xnnpack(name):
    layers = {
        "grouped": lambda x: tf.nn.conv2d(x, floats(3, 3, 32, 128), 1, "SAME"),
        "depthwise": lambda x: tf.nn.depthwise_conv2d(x, floats(5, 5, 128, 1), [1] * 4, "SAME"),
        "dense": lambda x: x @ floats(128, 128),
    }
    case = Case(lambda x: layers[name](x) + floats(128), floats(1, 8, 8, 128))
    result = case.convert(post_training_quantize=True)
    assert [each for each in result.file.fallbacks() if each.operator != "DEQUANTIZE"] == []
    assert decibels(case, result) > 35


def test_the_smallest_convolutions_are_float16_without_samples():
    result = Case(lambda x: conv(conv(x, 32), 512), X).convert(post_training_quantize=True)
    assert schemes(result, "Conv")[-1] == "float16 weights"
    assert schemes(result, "Conv")[0].startswith("int8 weights")


DIFFERENTIABLE = {
    "convolutions": lambda x: tf.nn.depthwise_conv2d(conv(x, 4), floats(3, 3, 4, 2), [1, 2, 2, 1], "SAME"),
    "transposed": lambda x: tf.nn.conv2d_transpose(x, floats(3, 3, 2, 8), [1, 24, 24, 2], 2),
    "pools": lambda x: tf.nn.max_pool2d(x, 2, 2, "VALID") * tf.nn.avg_pool2d(x, 2, 2, "VALID"),
    "attention": lambda x: tf.nn.softmax(tf.matmul(x, x, transpose_b=True) / 4) @ (x @ floats(8, 8)),
    "moves": lambda x: tf.concat([tf.transpose(x, [0, 2, 1, 3])[:, 1:], tf.tanh(x - tf.reduce_mean(x, 1))], 1),
}


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_gradients_are_tensorflows(name):
    graph, values = Case(DIFFERENTIABLE[name], X).convert().simplified[0].graph, {}
    (result,) = Interpreter(values.__setitem__).run(graph, [X])
    pending = {graph.outputs[0]: floats(*result.shape)}
    for operator in reversed(graph.operators):
        operands, (y,) = [x.value if x.constant else values[x] for x in operator.inputs], operator.outputs
        for at, x in enumerate(operator.inputs):
            if not x.constant:
                part = gradients.operand_gradient(operator, at, operands, values[y], pending[y], None)
                pending[x] = pending.get(x, 0) + part
    with tf.GradientTape() as tape:
        tape.watch(x := tf.constant(X))
        total = tf.reduce_sum(DIFFERENTIABLE[name](x) * floats(*result.shape))
    np.testing.assert_allclose(pending[graph.inputs[0]], tape.gradient(total, x), atol=0.01)


@pytest.mark.parametrize("seed", range(8))
def test_the_cut_is_the_cheapest(seed):
    gains, costs, network = floats(7, seed=seed), floats(7, 7, seed=seed).clip(0.5) - 0.5, Network()
    for start, gain in enumerate(gains.tolist()):
        network.add_gain(start, gain)
        for end, cost in enumerate(costs[start].tolist()):
            network.add_edge(start, end, cost)

    def total(chosen):
        return costs[chosen][:, ~chosen].sum() - gains[chosen].sum()

    best = min(total(np.array(chosen)) for chosen in itertools.product([False, True], repeat=7))
    assert total(np.isin(range(7), list(network.cheapest_choice()))) == pytest.approx(best, abs=1e-5)
