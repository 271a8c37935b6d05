"""Classes, counts and indices that are held in floats stay exact in an integer model."""

import numpy as np
import pytest
import tensorflow as tf

import toco_py
from oracle import Case, floats, ints, run
from toco_py.ir import dtypes
from toco_py.validate.metrics import is_real


def real_outputs(conversion, feed):
    graph = conversion.model[0].graph
    stored = [
        x.quantization.stored(value, x.dtype) if x.quantization else value for x, value in zip(graph.inputs, feed)
    ]
    results = run(conversion, "xnnpack", [stored])[0]
    return [value if is_real(value) else y.quantization.real(value) for y, value in zip(graph.outputs, results)]


def real(x):
    return tf.cast(x, tf.float32)


def count_in_a_loop(x):
    return tf.while_loop(lambda n: n < real(tf.size(tf.where(x > 0.5))), lambda n: n + 1, [0.0])


OUTPUTS = {
    "class": (lambda x: real(tf.argmax(x[:, :91], 1)) + 1, True),
    "one of many classes": (lambda x: real(tf.argmax(x, 1)), False),
    "label map": (lambda x: tf.gather(np.arange(600, dtype="f")[::-1] * 3, tf.argmax(x, 1)), False),
    "small count": (lambda x: tf.reduce_sum(real(x[:, :200] > 0.5), 1), True),
    "rounded": (lambda x: tf.round(tf.clip_by_value(x * 300, 0, 255)), True),
    "large count": (lambda x: real(tf.shape(tf.where(x > 0.5))[0]), False),
    "count in a loop": (count_in_a_loop, False),
    "class beside scores": (lambda x: tf.concat([x[:, :2], real(tf.argmax(x, 1))[:, None]], 1), False),
}


@pytest.mark.parametrize("ends", ["INT8", "UINT8", "FLOAT"])
@pytest.mark.parametrize("name", OUTPUTS)
def test_outputs_are_exact_beyond_what_calibration_saw(name, ends):
    function, fits = OUTPUTS[name]
    seen, unseen = np.zeros((2, 2, 600), "f")
    seen[:, 7], unseen[0, 80:], unseen[1, 599] = 1, 1, 1
    seen[0, 0] = 0.25
    case = Case(lambda x: (function(x), x @ floats(600, 4)), seen)
    result = case.convert(inference_type="INT8", inference_output_type=ends, calibration_data=[seen])
    np.testing.assert_array_equal(real_outputs(result, [unseen])[0], case.expected([unseen])[0])
    assert [y.dtype == dtypes.float32 for y in result.model[0].graph.outputs] == [
        ends == "FLOAT" or not fits,
        ends == "FLOAT",
    ]


def test_indices_given_as_floats_are_exact():
    case = Case(
        lambda ids, n: (tf.gather(floats(1000, 8), tf.cast(ids, tf.int32)) @ floats(8, 4), n + 1),
        np.float32([3, 998, 501]),
        np.float32([2]),
    )
    result = case.convert(inference_type="INT8", calibration_data=[case.inputs])
    feed = [case.inputs[0], np.float32([777])]
    got, want = real_outputs(result, feed), case.expected(feed)
    np.testing.assert_allclose(got[0], want[0], atol=0.2)
    assert got[1] == 778


def test_whole_numbers_that_fit_need_no_float():
    case = Case(lambda ids: tf.gather(ints(50, low=0, high=91).astype("f"), ids) + 1, ints(9, low=0, high=50))
    result = case.convert(inference_type="INT8", integer_only=True, calibration_data=[np.zeros(9, np.int32)])
    np.testing.assert_array_equal(real_outputs(result, case.inputs), case.expected(case.inputs))


@pytest.mark.parametrize("ends", ["INT8", "UINT8"])
def test_a_detector_gives_whole_classes_and_counts_past_calibration(ends):
    scores = floats(1, 40, 91)
    case = Case(
        lambda *inputs: tf.constant(abs(floats(40, 4)) * [9, 9, 0.1, 0.1], tf.float32), floats(1, 40, 4), scores
    )
    graph = case.graph.as_graph_def()
    node = graph.node.add(name="post", op="TFLite_Detection_PostProcess", input=["in0", "in1", "out0"])
    attributes = {"num_classes": 90, "max_detections": 20, "max_classes_per_detection": 1}
    attributes |= {"nms_iou_threshold": 0.5, "nms_score_threshold": 0.5} | {f"{axis}_scale": 9.0 for axis in "yxhw"}
    for name, value in attributes.items():
        setattr(node.attr[name], type(value).__name__[0], value)
    quiet, busy = np.zeros((2, 1, 40, 91), "f")
    quiet[0, 0, 6], busy[0, range(15), range(70, 85)] = 1, 1
    result = toco_py.convert(
        graph.SerializeToString(),
        input_arrays=["in0", "in1"],
        output_arrays=["post:1", "post:3"],
        inference_type="INT8",
        inference_output_type=ends,
        calibration_data=[[case.inputs[0], quiet]],
    )
    classes, count = real_outputs(result, [case.inputs[0], busy])
    assert (sorted(classes[0, :15]), count) == (list(range(69, 84)), 15)
    assert {y.dtype.name for y in result.model[0].graph.outputs} == {ends.lower()}


@pytest.mark.parametrize("ends", [None, "INT8"])
def test_a_rounded_output_has_the_type_that_is_named(ends):
    case = Case(lambda x: tf.math.ceil(x @ floats(4, 4)), floats(2, 4))
    types = {"inference_input_type": "FLOAT", "inference_output_type": ends}
    result = case.convert(inference_type="INT8", calibration_data=case.inputs, keep_float=".*", **types)
    assert result.model[0].graph.outputs[0].dtype == (dtypes.int8 if ends else dtypes.float32)
    np.testing.assert_array_equal(real_outputs(result, [floats(2, 4) * 9])[0], case.expected([floats(2, 4) * 9])[0])
