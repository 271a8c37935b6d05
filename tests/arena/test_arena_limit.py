import json
import re

import numpy as np
import pytest
import tensorflow as tf

import runtimes
import toco_py
from oracle import Case, floats
from small_networks import conv, for_micro, keyword_spotter, resnet, run_in_arena, stored_inputs, unet
from toco_py.cli import main

NETWORKS = {resnet: (1, 96, 96, 3), unet: (1, 192, 128, 3), keyword_spotter: (1, 49, 40, 1)}


def least_arena(case, inference_type, **options):
    with pytest.raises(toco_py.ConversionError, match="does not fit an arena of 100 bytes") as raised:
        for_micro(case, inference_type, arena_limit=100, **options)
    return int(re.search(r"--arena_limit (\d+)", str(raised.value))[1])


@pytest.mark.parametrize(
    ("inference_type", "device"), [("FLOAT", "MICRO"), ("INT8", "MICRO"), ("INT16", "MICRO"), ("INT8", "ETHOS_U")]
)
@pytest.mark.parametrize("network", NETWORKS)
def test_half_the_arena_gives_the_same_bits(network, inference_type, device):
    case = Case(network, floats(*NETWORKS[network]))
    whole = for_micro(case, inference_type, device=device)
    feeds = [stored_inputs(whole, case.inputs), stored_inputs(whole, [-case.inputs[0]])]
    expected, used = run_in_arena(whole.file, feeds)
    limit = used // 2 if device == "MICRO" else used * 2 // 3  # for Vela, the file has no memory plan
    half = for_micro(case, inference_type, device=device, arena_limit=limit)
    np.testing.assert_equal(run_in_arena(half.file, feeds, limit)[0], expected)
    assert half.file.arena.extra_share < 0.25
    assert not (device == "ETHOS_U" and half.file.metadata), "Vela would keep a plan that no longer fits"


def test_the_least_arena_is_the_least_that_is_taken():
    case = Case(resnet, floats(1, 48, 48, 3))
    least = least_arena(case, "INT8")
    smallest = for_micro(case, "INT8", arena_limit=least)
    feeds = [stored_inputs(smallest, case.inputs)]
    expected, used = run_in_arena(for_micro(case, "INT8").file, feeds)
    np.testing.assert_equal(run_in_arena(smallest.file, feeds, least)[0], expected)
    assert least < used * 0.75
    with pytest.raises(toco_py.ConversionError, match=f"--arena_limit {least}"):
        for_micro(case, "INT8", arena_limit=least - 1)


def test_a_limit_that_is_met_changes_nothing():
    case = Case(resnet, floats(1, 16, 16, 3))
    whole = for_micro(case, "FLOAT")
    assert for_micro(case, "FLOAT", arena_limit=whole.file.arena.bytes).to_bytes() == whole.to_bytes()


def test_a_memory_plan_comes_before_strips(tmp_path):
    case = Case(lambda x: tf.tanh(tf.reshape(tf.sigmoid(x) * 3, [64, 64])), floats(4096))
    planned = for_micro(case, "FLOAT", arena_limit=20_000)
    assert planned.file.arena.has_plan and not planned.file.arena.strips
    planned.save(tmp_path / "model.tflite")
    for results in (
        run_in_arena(planned.file, [case.inputs])[0],
        runtimes.run("xnnpack", tmp_path / "model.tflite", [case.inputs]),
    ):
        np.testing.assert_allclose(results[0], case.expected(case.inputs), atol=1e-5)


def test_strips_share_weights_and_scales():
    case = Case(lambda x: conv(conv(conv(x, 256), 64), 4, 1), floats(1, 40, 8, 4))
    whole = for_micro(case, "INT8")
    cut = for_micro(case, "INT8", arena_limit=whole.file.arena.bytes * 6 // 10)
    added = cut.file.operator_counts().total() - whole.file.operator_counts().total()
    assert added > 4 and len(cut.to_bytes()) < len(whole.to_bytes()) + 250 * added


def test_the_body_of_a_loop_runs_in_strips():
    def repeated(x):
        return tf.while_loop(
            lambda n, y: n < 2.0, lambda n, y: (n + tf.abs(y[0, 0, 0, 0]) + 1, conv(conv(y, 32), 2)), (0.0, x)
        )[1]

    case = Case(repeated, floats(1, 32, 32, 2))
    expected, used = run_in_arena(for_micro(case, "FLOAT").file, [case.inputs])
    half = for_micro(case, "FLOAT", arena_limit=used // 2)
    assert half.file.operator_counts()["WHILE"] == 1
    np.testing.assert_equal(run_in_arena(half.file, [case.inputs], used // 2)[0], expected)


def test_the_command_prints_validates_and_reports(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    case = Case(keyword_spotter, floats(1, 25, 20, 1))
    (tmp_path / "graph.pb").write_bytes(case.data)
    np.save("samples.npy", case.inputs[0])
    flags = "--input_file graph.pb --output_file model.cc --inference_type INT8 --calibration_data samples.npy"
    assert main([*flags.split(), "--arena_limit", "50,000", "--validate", "--report", "report.json"]) == 0
    arena, printed = json.loads((tmp_path / "report.json").read_text())["arena"], capsys.readouterr().err
    assert arena["bytes"] <= 50_000 and f"Arena: {arena['in_use']:,} bytes" in printed
    assert f"{arena['strips']['extra_multiply_adds']:,} extra multiply-adds" in printed
    assert f"MODEL_ARENA_SIZE {arena['bytes']}\n" in (tmp_path / "model.h").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arena_limit": 1000}, "Add --device MICRO"),
        ({"arena_limit": 1000, "device": "GPU"}, "Add --device MICRO"),
        ({"arena_limit": 1000, "device": "MICRO", "output_format": "GRAPHVIZ_DOT"}, "shows no strips"),
        *(({"arena_limit": value, "device": "MICRO"}, "whole number of bytes") for value in (0, -5, 1.5, "64k", True)),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(toco_py.ConversionError, match=message):
        Case(tf.tanh, floats(2)).convert(**options)
