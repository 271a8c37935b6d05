import numpy as np
import pytest
import tensorflow as tf

from oracle import EVERYWHERE, Case, assert_close, floats, op_names, run
from toco_py import ConversionError
from vision.detectors import Settings, faster_rcnn, ssd

FEEDS = [[floats(1, 10, 10, 3)], [floats(1, 12, 9, 3, seed=1)], [floats(1, 10, 10, 3) * 0]]
FUSED = {"xnnpack": ("TFLITE", "DetectionPostProcess"), "openvino": ("OPENVINO", "DetectionOutput")}


def case_of(detector, settings, shape=(None, None, None, 3)):
    return Case(lambda images: detector(images, settings), *FEEDS[0], shapes=[shape])


def check_fused(case, runtime, suppressions_left=0):
    output_format, name = FUSED[runtime]
    fused = case.convert(output_format=output_format, fuse_detection=True)
    names = op_names(fused)
    assert names.count(name) == 1
    assert sum("Suppression" in name for name in names) == suppressions_left
    assert all(y.is_static for y in fused.model[0].graph.outputs)
    unfused = run(case.convert(output_format=output_format), runtime, FEEDS)
    assert unfused[0][3] > 3
    for feed, got, want in zip(FEEDS, run(fused, runtime, FEEDS), unfused):
        for fused_value, unfused_value, expected in zip(got, want, case.expected(feed)):
            assert_close(fused_value, unfused_value, 1e-4)
            assert_close(unfused_value, expected, 1e-4)


@pytest.mark.parametrize("runtime", FUSED)
@pytest.mark.parametrize(
    "settings",
    [
        Settings(gives_anchors=True),
        Settings(score_function=tf.nn.softmax, scales=(8, 4, 6, 2.5), per_class=3, min_score=0.4),
        Settings(score_function=tf.identity, classes=1, min_score=0.0, per_class=40, total=60),
        Settings(clips_first=True, max_overlap=0.3),
    ],
    ids=["sigmoid", "softmax", "identity", "old exporter"],
)
def test_ssd(settings, runtime):
    check_fused(case_of(ssd, settings), runtime)


@pytest.mark.parametrize("clips_first", [False, True])
def test_second_stage_of_faster_rcnn(clips_first):
    case = case_of(faster_rcnn, Settings(score_function=tf.nn.softmax, clips_first=clips_first, gives_anchors=True))
    check_fused(case, "openvino", suppressions_left=1)


@pytest.mark.parametrize("detector", [ssd, faster_rcnn])
def test_unfused_detectors_take_a_batch_and_may_find_nothing(detector):
    case = case_of(detector, Settings(min_score=0.6))
    assert case.expected(FEEDS[2])[3] == 0
    case.check(FEEDS[2], [np.concatenate([FEEDS[2][0], FEEDS[0][0]])], on=EVERYWHERE, tolerance=1e-4)


def with_output(change):
    return lambda images, settings: change(*ssd(images, settings))


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (lambda: Case(tf.nn.relu, floats(1, 3)), "no NonMaxSuppression"),
        (lambda: case_of(ssd, Settings(sigma=0.5)), "soft form"),
        (lambda: case_of(ssd, Settings(), [2, 10, 10, 3]), "holds 2 images"),
        (lambda: case_of(faster_rcnn, Settings()), "only OpenVINO's operator"),
        (lambda: case_of(with_output(lambda boxes, *others: [boxes, boxes * 300]), Settings()), "'out1' is not"),
        (lambda: case_of(with_output(lambda boxes, *others: boxes @ floats(4, 2)), Settings()), "into a network"),
        (lambda: Case(lambda x, y: tf.image.non_max_suppression(x, y, 2), floats(5, 4), floats(5)), "not decoded"),
    ],
)
def test_a_graph_that_does_not_match_is_refused_with_the_reason(case, reason):
    with pytest.raises(ConversionError, match=f"--fuse_detection does not fit this graph: .*{reason}"):
        case().convert(fuse_detection=True)
