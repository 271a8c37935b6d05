"""Validation must fail for a wrong file, pass for a right one, and end."""

import errno
import os

import numpy as np
import pytest
import tensorflow as tf

import toco_py
from oracle import Case, floats
from toco_py.ops.activations import Tanh
from toco_py.ops.elementwise import Cast, Less
from toco_py.passes.rewriter import Rules, rewrite
from toco_py.passes.simplify import simplify
from toco_py.support import atomic_write, child_process
from toco_py.validate.model_runner import ModelRunner

X, WEIGHTS, ONE, FLAG = floats(4, 8), floats(8, 8), np.float32(1), np.bool_(False)
FORMATS = pytest.mark.parametrize("output_format", ["TFLITE", "OPENVINO"])


@pytest.fixture
def plant(monkeypatch):
    def in_rewrites(kind, rule):
        rules = Rules()
        rules(kind)(lambda b, *operands: rule(b, *operands) if b.depth == 1 else None)  # not on its own result
        monkeypatch.setattr("toco_py.stages.simplify", lambda model: rewrite(simplify(model), rules))

    return in_rewrites


@pytest.fixture
def interpreter_only(uninstall):
    uninstall("tensorflow", "ai_edge_litert")


def tanh(x):
    return tf.tanh(x, name="faulty")


def behind(condition, x):
    return tf.cond(condition, lambda: tanh(x), lambda: x + 1)


def masked(x):
    mask = tf.cast(tf.range(8)[None] < tf.cast(x[:, :1] * 0, tf.int32) + 7, tf.float32)
    return tanh(x @ WEIGHTS) + (1 - mask) * -1e4


HIDDEN_FAULTS = {
    "constant mask": (lambda x: tanh(x @ WEIGHTS) + np.float32([0] * 7 + [-1e4]), X),
    "computed mask": (masked, X),
    "boxes and scores": (lambda x: tf.concat([x * 4000, tanh(x @ WEIGHTS)], 1), X),
    "scaled to 1e-8": (lambda x: tanh(x) * 1e-8, X),
    "1e-8 throughout": (lambda x: tanh(x * 1e-8), X),
    "bool": (lambda x, flag: behind(flag, x), X, FLAG),
    "bool as a factor": (lambda x, flag: x + tf.cast(flag, tf.float32) * tanh(x), X, FLAG),
    "two bools": (lambda x, a, b: behind(a & b, x), X, FLAG, FLAG),
    "nested bools": (lambda x, a, b: tf.cond(a, lambda: behind(b, x), lambda: x), X, FLAG, FLAG),
    "threshold": (lambda x, level: behind(level > 37.5, x), X, ONE),
    "band": (lambda x, level: behind((level > 0.2) & (level < 0.3), x), X, ONE),
    "mode": (lambda x, mode: behind(tf.equal(mode, 17), x), X, np.int32(0)),
    "statistic": (lambda x: behind(tf.reduce_mean(x) < -3, x), X),
    "first case": (lambda x, at: tf.switch_case(at, [lambda: tanh(x), lambda: x, lambda: -x]), X, np.int32(0)),
    "last case": (lambda x, at: tf.switch_case(at, [lambda: x] * 7 + [lambda: tanh(x)]), X, np.int32(0)),
    "index": (lambda x, at: tf.gather(tf.stack([x, tanh(x), x, x, x, x, x]), at), X, np.int32(0)),
    "subscript": (lambda x, at: tf.stack([x, x, x, x, x, x, tanh(x)])[at], X, np.int32(0)),
    "select": (lambda x, flag: tf.where(flag, tanh(x), x), X, FLAG),
    "select by element": (lambda x: tf.where(x > 50, tanh(x), x), X),
}


@pytest.mark.parametrize("name", HIDDEN_FAULTS)
def test_a_fault_does_not_hide(plant, interpreter_only, name):
    case = Case(*HIDDEN_FAULTS[name])
    assert "never taken" not in str(case.convert().validate())
    plant(Tanh, lambda b, op, x: -b.emit(op, x))
    with pytest.raises(toco_py.ValidationError) as caught:
        case.convert().validate()
    assert "faulty" in caught.value.nodes[0]


def test_nor_behind_a_size(plant, interpreter_only):
    plant(Tanh, lambda b, op, x: -b.emit(op, x))
    with pytest.raises(toco_py.ValidationError, match="faulty"):
        Case(lambda x: behind(tf.shape(x)[0] > 4, x), X, shapes=[[None, 8]]).convert().validate()


def test_a_branch_never_taken_is_named(interpreter_only):
    conversion = Case(lambda x, flag: tf.cond(flag, lambda: tanh(x), lambda: x, name="gate"), X, FLAG).convert()
    assert "A branch of 'gate' was never taken" in str(conversion.validate({"in0": X, "in1": FLAG}))
    unreachable = Case(lambda x: tf.where(tf.sin(x) > 2, x, -x, name="gate"), X).convert()
    assert "A branch of 'gate' was never taken" in str(unreachable.validate())


def test_a_branch_that_tensorflow_refuses_is_dropped():
    def model(x, level):
        with tf.control_dependencies([tf.raw_ops.Assert(condition=level < 5, data=[level])]):
            return tf.where(level > 9, x, -x, name="gate")

    validation = Case(model, X, ONE).convert().validate()
    assert (validation.reference, validation.samples) == ("TensorFlow", 2)
    assert "'gate' was never taken" in str(validation)


@FORMATS
def test_sums_that_cancel_raise_no_alarm(no_tensorflow, output_format):
    def model(x):
        y = x @ floats(512, 512)
        centred = y + 1000 - tf.reduce_mean(y + 1000, 1, keepdims=True)
        return y, tf.nn.relu(y), tf.reduce_sum(centred, 1), tf.nn.gelu(y), tf.nn.elu(y * 1e-6)

    assert Case(model, floats(64, 512)).convert(output_format=output_format).validate().passed


def resized(image):
    return tf.cast(tf.image.resize(image, [224, 224]), tf.uint8, name="pixels")


@FORMATS
@pytest.mark.parametrize(
    "then", [tf.identity, lambda x: tf.nn.conv2d(tf.cast(x, "float32"), floats(3, 3, 3, 2), 1, "SAME")]
)
def test_pixels_within_rounding_of_an_integer_may_be_off_by_one(no_tensorflow, output_format, then):
    case = Case(lambda x: then(resized(x)), np.zeros((1, 300, 400, 3), np.uint8))
    assert not any("not compared" in note for note in case.convert(output_format=output_format).validate().notes)


def test_other_pixels_may_not(plant, interpreter_only):
    plant(Cast, lambda b, op, x: b.emit(op, x + 0.5) if op.dtype == np.uint8 else None)
    with pytest.raises(toco_py.ValidationError, match="'pixels'"):
        Case(resized, np.zeros((1, 300, 400, 3), np.uint8)).convert().validate()


def test_generated_inputs_keep_a_cast_in_range():
    assert Case(lambda x: tf.cast(x * 255, tf.uint8), floats(64, 64)).convert().validate().passed


def test_a_generated_sample_rate_suits_mfcc():
    def model(audio, rate):
        power = tf.raw_ops.AudioSpectrogram(input=audio, window_size=256, stride=128, magnitude_squared=True)
        return tf.raw_ops.Mfcc(spectrogram=power, sample_rate=rate)

    assert Case(model, floats(1024, 1), np.int32(16000)).convert().validate().reference == "TensorFlow"


def detector():
    with tf.Graph().as_default() as graph:
        tf.compat.v1.placeholder(tf.float32, [1, 3, 4], "offsets")
        tf.compat.v1.placeholder(tf.float32, [1, 3, 2], "scores")
        tf.constant(np.float32([[0, 0, 1, 1], [5, 5, 1, 1], [9, 9, 1, 1]]), name="anchors")
    definition = graph.as_graph_def()
    node = definition.node.add(name="found", op="TFLite_Detection_PostProcess", input=["offsets", "scores", "anchors"])
    for name, count in {"max_detections": 10, "max_classes_per_detection": 1, "num_classes": 2}.items():
        node.attr[name].i = count
    for name in ("y_scale", "x_scale", "h_scale", "w_scale", "nms_score_threshold", "nms_iou_threshold"):
        node.attr[name].f = 10 if name.endswith("scale") else 0.3
    return toco_py.convert(
        definition, input_arrays=["offsets", "scores"], output_arrays=[f"found:{n}" for n in range(4)]
    )


@pytest.mark.parametrize("row", [0, 9])
def test_only_detections_within_the_count_are_compared(monkeypatch, no_tensorflow, row):
    def with_stray_memory(subject, calls, file=None, run_file=ModelRunner.run_file):
        results = run_file(subject, calls, file)
        for values in results:
            values[0][0, row] = np.nan
        return results

    monkeypatch.setattr(ModelRunner, "run_file", with_stray_memory)
    if row:
        assert detector().validate().passed
    else:
        with pytest.raises(toco_py.ValidationError):
            detector().validate()


INTEGER_OUTPUTS = {
    "classes": lambda y: tf.argmax(y, 1),
    "top k": lambda y: tf.math.top_k(y, 2).indices,
    "mask": lambda y: y > 0,
    "sparse mask": lambda y: y > 4,
    "pixels": lambda y: tf.cast(tf.sigmoid(y) * 255, tf.uint8),
}


@pytest.mark.parametrize("name", INTEGER_OUTPUTS)
def test_integer_outputs_of_a_quantised_model_are_judged(interpreter_only, name):
    case, data = Case(lambda x: INTEGER_OUTPUTS[name](x @ WEIGHTS), floats(64, 8)), floats(4, 64, 8)
    options = {"inference_type": "INT8"}
    assert case.convert(calibration_data=data, **options).validate(data).outputs[0].equal_share is not None
    with pytest.raises(toco_py.ValidationError, match="out0: "):
        case.convert(calibration_data=data * 3000, **options).validate(data)


def doubling(x):
    return tf.while_loop(lambda x: x < 1, lambda x: [x * 2], [x])[0]


@pytest.mark.parametrize(("hidden", "runner"), [([], "TensorFlow"), (["tensorflow"], "toco-py's interpreter")])
def test_an_endless_original_cannot_be_validated(toco, folder, uninstall, hidden, runner):
    uninstall(*hidden)
    (folder / "graph.pb").write_bytes(Case(doubling, ONE).data)
    np.save("zero.npy", np.float32(0))
    status, _, err = toco("--output_arrays out0 --validation_data zero.npy --validation_timeout 0.5")
    assert status == 1
    assert f"{runner} did not finish a sample in 0.5 s" in err
    assert "raise --validation_timeout" in err


@FORMATS
def test_an_endless_file_fails(plant, no_tensorflow, output_format):
    plant(Less, lambda b, op, x, y: b.equal(x, x))
    with pytest.raises(toco_py.ValidationError, match=r"(LiteRT|OpenVINO) did not finish"):
        Case(doubling, ONE).convert(output_format=output_format).validate(timeout=0.5)


def fill_disk(*arguments):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_a_full_disk_is_no_verdict(toco, monkeypatch, no_tensorflow):
    monkeypatch.setattr(atomic_write._BackgroundFile, "write", fill_disk)
    status, _, err = toco("--validate")
    assert status == 1
    assert "No space left" in err
    assert "TMPDIR" in err


def test_nor_is_one_that_a_child_meets():
    with pytest.raises(OSError, match="No space left"):
        child_process.call(np.savetxt, "/dev/full", [1])
