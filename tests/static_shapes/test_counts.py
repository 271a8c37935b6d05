"""The outputs that hold the valid sizes of padded ones."""

import numpy as np
import pytest
import tensorflow as tf

import runtimes
import toco_py
from oracle import Case, assert_close, floats

ROWS, WEIGHTS = floats(12, 4), floats(4, 8)


def scored(x):
    return tf.matmul(tf.math.log(tf.boolean_mask(tf.abs(x) + 1, x[:, 0] > 0)), WEIGHTS)


def test_count_is_in_the_signature(tmp_path):
    function = tf.function(lambda x: {"rows": scored(x), "rows_count": x * 2}, input_signature=[tf.TensorSpec([12, 4])])
    toco_py.convert(function, device="GPU").save(tmp_path / "model.tflite")
    (named,) = runtimes.run("xnnpack", tmp_path / "model.tflite", [{"x": ROWS}], "serving_default")
    assert set(named) == {"rows", "rows_count", "rows_count_"}
    assert_close(named["rows"][: named["rows_count_"]], scored(ROWS).numpy())


def test_validation_and_report(tmp_path):
    conversion = Case(scored, ROWS).convert(device="MICRO")
    assert [output.name for output in conversion.validate().outputs] == ["out0"]
    padded, count = conversion.report["signatures"][0]["outputs"]
    assert padded == {"name": "out0", "type": "float32", "shape": [12, 8], "padded_axes": [0], "count": "out0_count"}
    assert count == {"name": "out0_count", "type": "int32", "shape": []}
    conversion.report.save(tmp_path / "report.html")
    assert "out0_count holds the valid size" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("device", ["GPU", "ETHOS_U"])
def test_rows_that_are_left_out_do_not_widen_a_range(device):
    def head(x, keep):
        return tf.matmul(tf.nn.relu(tf.matmul(tf.boolean_mask(x, keep), np.abs(WEIGHTS))), WEIGHTS.T)

    samples, keep = floats(16, 12, 4), floats(16, 12) > 0
    samples[:, 0], keep[:, 0] = 4, False
    data = {"in0": samples, "in1": keep}
    case = Case(head, samples[0], keep[0])
    padded, plain = (
        case.convert(device=each, inference_type="INT8", calibration_data=data) for each in (device, "CPU")
    )
    scales = [each.model[0].graph.outputs[0].quantization.scale for each in (padded, plain)]
    assert scales[0] == pytest.approx(scales[1], rel=0.05)
    assert min(padded.snr_db.values()) > 25
