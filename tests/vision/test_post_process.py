"""TensorFlow cannot run TFLite_Detection_PostProcess, so LiteRT's own kernel gives the expected results."""

import numpy as np
import pytest
import tensorflow as tf

import toco_py
from oracle import Case, assert_close, floats, op_names, run

ATTRIBUTES = {"num_classes": 3, "max_detections": 8, "max_classes_per_detection": 1, "nms_iou_threshold": 0.4}
ATTRIBUTES |= {"nms_score_threshold": 0.5, "y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0}
OUTPUTS = [f"post:{index}" for index in range(4)]


def convert(attributes, columns=4, **options):
    anchors = np.abs(floats(40, 4)) * 0.2 + 0.1
    graph = Case(lambda *inputs: tf.constant(anchors), floats(1, 40, 6), floats(1, 40, columns)).graph.as_graph_def()
    node = graph.node.add(name="post", op="TFLite_Detection_PostProcess", input=["in0", "in1", "out0"])
    for name, value in (ATTRIBUTES | attributes).items():
        setattr(node.attr[name], type(value).__name__[0], value)
    return toco_py.convert(graph.SerializeToString(), input_arrays=["in0", "in1"], output_arrays=OUTPUTS, **options)


@pytest.mark.parametrize(
    ("attributes", "columns"),
    [({}, 4), ({"max_classes_per_detection": 2}, 3), ({"use_regular_nms": True, "detections_per_class": 3}, 4)],
)
def test_the_interpreter_and_openvino_agree_with_litert(attributes, columns):
    offsets, scores = floats(1, 40, 6), floats(1, 40, columns)
    on_the_threshold = scores * 0
    on_the_threshold[0, 7] = np.linspace(0.2, 0.5, columns)
    feeds = [[offsets, values] for values in (scores, scores - 1.5, scores * 0, on_the_threshold)]
    tflite, per_box = convert(attributes, columns), attributes.get("max_classes_per_detection", 1)
    assert op_names(tflite) == ["DetectionPostProcess"]
    expected = run(tflite, "xnnpack", feeds)
    assert [expected[at][3] for at in (0, 2, 3)] == [8, 0, 1]
    results = [
        run(tflite, "interpreter", feeds),
        run(convert(attributes, columns, output_format="OPENVINO"), "openvino", feeds),
    ]
    if per_box == 1:
        fused = convert(attributes, columns, output_format="OPENVINO", fuse_detection=True)
        assert "DetectionOutput" in op_names(fused)
        results.append(run(fused, "openvino", feeds))
    for result in results:
        for got, want in zip(result, expected):
            rows = int(want[3][0]) * per_box  # LiteRT does not write the rest
            assert got[3] == want[3]
            for got_value, want_value in zip(got[:3], want[:3]):
                assert got_value.shape == want_value.shape and not got_value[:, rows:].any()
                assert_close(got_value[:, :rows], want_value[:, :rows])


def test_scores_that_do_not_fit_the_classes_are_refused():
    with pytest.raises(toco_py.ConversionError, match=r"'post'.*do not fit 7 classes"):
        convert({"num_classes": 7})
