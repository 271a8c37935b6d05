"""--task: the files give TensorFlow's results in the real MediaPipe."""

import io
import zipfile

import numpy as np
import pytest
import tensorflow as tf

import mediapipe_tasks
import toco_py
from oracle import Case, floats, ints
from vision import detectors

in_mediapipe = pytest.mark.skipif(not mediapipe_tasks.is_available(), reason="needs mediapipe and unshare")
SIZE = 40
NAMES = ["cat", "dog", "émeu", "fox"]
SCALING = {"mean_values": 127.5, "std_values": 127.5}
BY_CHANNEL = {"mean_values": [123.7, 116.3, 103.5], "std_values": [58.4, 57.1, 57.4]}


def picture(seed=0):
    return ints(SIZE // 4, SIZE // 4, 3, low=0, high=256, dtype=np.uint8, seed=seed).repeat(4, 0).repeat(4, 1)


def normalized(pixels, scaling=SCALING):
    return np.float32((pixels[None] - np.array(scaling.get("mean_values", 0))) / scaling.get("std_values", 1))


def case_of(function, scaling=SCALING):
    return Case(function, normalized(picture(), scaling), shapes=[[None, SIZE, SIZE, 3]])


def integers(scaling=SCALING, **more):
    samples = [normalized(picture(seed), scaling) for seed in range(8)]
    return {"inference_type": "INT8", "calibration_data": samples, **more}


def convert(case, **options):
    """With the outputs that the graph itself suggests, so that the task may choose."""
    return toco_py.convert(case.data, **options)


def features(x):
    return tf.nn.conv2d(x, floats(3, 3, 3, 4) * 0.3, 1, "SAME")


def classifier(x):
    return tf.nn.softmax(tf.reshape(tf.nn.avg_pool2d(features(x), 20, 20, "VALID"), [-1, 16]) @ floats(16, 4))


def labels_in(conversion):
    return zipfile.ZipFile(io.BytesIO(conversion.to_bytes())).read("labels.txt").decode().splitlines()


@in_mediapipe
@pytest.mark.parametrize(
    ("scaling", "options", "tolerance"),
    [
        (SCALING, {}, 1e-4),
        ({}, {}, 1e-4),
        (BY_CHANNEL, {}, 1e-4),
        (SCALING, {"post_training_quantize": True}, 0.02),
        (SCALING, integers(), 0.02),
        (BY_CHANNEL, integers(BY_CHANNEL), 0.02),
        (SCALING, integers(inference_input_type="UINT8", inference_output_type="UINT8"), 0.02),
        ({"std_values": 255}, {"inference_input_type": "UINT8"}, 1e-4),
    ],
)
def test_a_classifier(scaling, options, tolerance):
    case = case_of(lambda x: (y := classifier(x), tf.argmax(y, 1)), scaling)
    result = convert(case, task="CLASSIFIER", labels=NAMES, **scaling, **options)
    (scores,) = mediapipe_tasks.run("classify", result.to_bytes(), picture())
    np.testing.assert_allclose(
        [scores.get(name, 0) for name in NAMES], case.expected(case.inputs)[0][0], atol=tolerance
    )


@in_mediapipe
@pytest.mark.parametrize(
    ("finish", "classes", "options"),
    [
        (tf.identity, 4, {}),
        (tf.nn.softmax, 4, {}),
        (tf.identity, 1, {}),
        (tf.sigmoid, 1, {}),
        (tf.identity, 4, integers()),
    ],
)
def test_a_segmenter_gives_confidences_whether_or_not_the_graph_does(finish, classes, options):
    case = case_of(lambda x: tf.image.resize(finish(features(x)[..., :classes]), [SIZE, SIZE]))
    result = convert(case, task="SEGMENTER", labels=NAMES[:classes], **SCALING, **options)
    labels, best, confidences = mediapipe_tasks.run("segment", result.to_bytes(), picture())
    logits = case_of(features).expected(case.inputs)[0][0, ..., :classes]
    want = np.asarray(tf.nn.softmax(logits) if classes > 1 else tf.sigmoid(logits))
    assert labels == NAMES[:classes]
    np.testing.assert_allclose(np.stack(confidences, -1), want, atol=0.03 if options else 1e-4)
    assert classes == 1 or np.mean(best == want.argmax(-1)) > 0.95


def api_detector(x):
    """In another order than the exporter's, with outputs that resemble the wanted ones."""
    boxes, scores, classes, count, rows = detectors.ssd(x, detectors.Settings(classes=4, gives_anchors=True))
    table = tf.sigmoid(detectors.head(detectors.backbone(x), 50, 4, 1))
    return boxes, scores, classes - 1, count, tf.cast(rows, tf.float32), tf.gather(table, rows, batch_dims=1)


def combined_detector(x):
    found = detectors.backbone(x)
    boxes = detectors.decode(detectors.head(found, 50, 4, 3), detectors.grid_anchors(5), (10, 10, 5, 5))
    scores = tf.sigmoid(detectors.head(found, 50, 4, 0.5) - 2)
    return tuple(tf.image.combined_non_max_suppression(tf.reshape(boxes, [1, 50, 1, 4]), scores, 6, 12, 0.5, 0.3))


@in_mediapipe
@pytest.mark.parametrize(
    ("detector", "options"),
    [
        (api_detector, {}),
        (combined_detector, {}),
        (lambda x: detectors.ssd(x, detectors.Settings(classes=4)), {"fuse_detection": True}),
        (lambda x: detectors.ssd(x, detectors.Settings(classes=4)), integers(fuse_detection=True)),
        (lambda x: detectors.faster_rcnn(x, detectors.Settings(classes=4)), {}),
        (api_detector, integers()),
    ],
)
def test_a_detector(detector, options):
    case = case_of(lambda x: tuple(detector(x))[::-1])
    result = convert(case, task="DETECTOR", labels=NAMES, **SCALING, **options)
    found = mediapipe_tasks.run("detect", result.to_bytes(), picture())
    boxes, scores, classes, count, *_ = (y[0] for y in case.expected(case.inputs)[::-1])
    first = 0 if detector in (api_detector, combined_detector) else 1
    want = [(NAMES[int(classes[at]) - first], scores[at], boxes[at] * SIZE) for at in range(int(count))]
    assert len(want) > 3
    if "inference_type" not in options:
        assert len(found) == len(want)
    for name, score, box in want[: 2 if "inference_type" in options else None]:
        assert any(name == n and abs(score - s) < 0.03 and np.allclose(box, b, atol=2) for n, s, b in found)
    grey = np.full_like(picture(), 128)  # in which only the two-stage detector finds anything
    assert len(mediapipe_tasks.run("detect", result.to_bytes(), grey)) == case.expected([normalized(grey)])[::-1][3]


@pytest.mark.parametrize(("function", "task"), [(classifier, "CLASSIFIER"), (combined_detector, "DETECTOR")])
def test_validation_allows_for_what_the_task_changes(function, task):
    case = case_of(function, BY_CHANNEL)
    assert convert(case, task=task, **BY_CHANNEL).validate([case.inputs]).passed


@pytest.mark.parametrize(
    "text",
    [
        "cat\ndog\némeu\nfox",
        "\ufeffcat \r\ndog\r\némeu\r\nfox\r\n\r\n",
        "0 cat\r1 dog\r2 émeu\r3 fox\r",
        "1:cat\n2:dog\n3:émeu\n4:fox\n",
        "???\ncat\ndog\némeu\nfox\n",
        "# pets\nitem { id: 2 name: 'dog' }\nitem {\n name: '/m/01'\n id: 1\n display_name: \"cat\"\n}\n"
        "item { id: 4, name: 'fox' keypoints { id: 0 label: 'nose' } } item { id: 3 name: '\\303\\251meu' }",
    ],
)
def test_labels_as_people_save_them(tmp_path, text):
    (tmp_path / "labels").write_bytes(text.encode())
    assert labels_in(convert(case_of(classifier), task="CLASSIFIER", labels=tmp_path / "labels")) == NAMES


def test_numbers_that_are_part_of_the_names_stay(tmp_path):
    names = ["1 cent", "5 cents", "20 cents", "50 cents"]
    (tmp_path / "labels").write_text("\n".join(names))
    assert labels_in(convert(case_of(classifier), task="CLASSIFIER", labels=tmp_path / "labels")) == names


def test_a_label_map_may_skip_ids(tmp_path):
    (tmp_path / "map").write_text("item { id: 1 name: 'cat' } item { id: 3 name: 'fox' }")
    case = case_of(lambda x: detectors.ssd(x, detectors.Settings()))
    assert labels_in(convert(case, task="DETECTOR", labels=tmp_path / "map")) == ["background", "cat", "???", "fox"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a\nb\nc\n", "has 3 labels, but 'out0' has 4 classes"),
        (b"a\nb\nc\nd\ne\n", "has 5 labels, but 'out0' has 4 classes"),
        (b"\n \n", "has no labels"),
        ("a\nb\nc\nd".encode("utf-16"), "Save it as UTF-8"),
        ("a\nb\nc\né".encode("cp1252"), "Save it as UTF-8"),
        (b'[\n"a",\n"b"\n]', "is JSON"),
        (b"item { id: 1 name: 'a' }\nitem { id: 2 name: ", "truncated or wrong at line 2"),
        (b"item { name: 'a' }", "item 1 of .* needs a name, and an id"),
    ],
)
def test_labels_that_are_refused(tmp_path, data, message):
    (tmp_path / "labels").write_bytes(data)
    with pytest.raises(toco_py.ConversionError, match=message):
        convert(case_of(classifier), task="CLASSIFIER", labels=tmp_path / "labels")


def pixel_boxes(x):
    boxes, *others = detectors.ssd(x, detectors.Settings())
    return boxes * SIZE, *others


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (api_detector, {"task": "DETECTOR", "labels": NAMES[:3]}, "3 labels, but the detector has 4 classes"),
        (pixel_boxes, {"task": "DETECTOR"}, "'out0' are in pixels"),
        (classifier, {"task": "DETECTOR"}, "finds no"),
        (features, {"task": "CLASSIFIER"}, r"needs a float output of \[1, classes\]"),
        (lambda x: tf.argmax(features(x), 3), {"task": "SEGMENTER"}, "Pass --output_arrays Conv2D"),
        (lambda x: (features(x), x * 2), {"task": "SEGMENTER"}, "Choose among 'out0'.*'out1'"),
        (lambda x: (classifier(x), features(x)), {"task": "CLASSIFIER", "output_arrays": "out0,out1"}, "no use for"),
        (classifier, {"task": "CLASSIFIER", "input_shapes": "2,40,40,3"}, r"image of \[1, height"),
        (classifier, {"task": "CLASSIFIER", "mean_values": [1, 2]}, "one for each channel"),
        (classifier, {"task": "CLASSIFIER", "mean_values": 0.5, "std_values": 0.5}, "Multiply by 255"),
        (classifier, {"task": "CLASSIFIER", **integers(inference_input_type="INT8")}, "cannot feed an INT8"),
        (classifier, {"task": "CLASSIFIER", "output_format": "OPENVINO"}, "--task applies to TFLite"),
        (
            lambda x: tf.while_loop(lambda y: y[0, 0] < 9, lambda y: [y * 2], [classifier(x)]),
            {"task": "CLASSIFIER"},
            "node 'while",
        ),
        (classifier, {"labels": NAMES}, "Add --task"),
    ],
)
def test_what_mediapipe_would_misread_is_refused(function, options, message):
    with pytest.raises(toco_py.ConversionError, match=message):
        convert(case_of(function), **options).to_bytes()
