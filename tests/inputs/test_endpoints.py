"""Finding and naming inputs and outputs, and their shapes."""

import contextlib

import numpy as np
import pytest
import tensorflow as tf

import toco_py
from control_flow_forms import version_1
from inputs.exporting import graph_bytes, interpret, v1
from oracle import Case, floats
from toco_py import ConversionError


def placeholder(shape, name="x", dtype=tf.float32):
    return v1.placeholder(dtype, shape, name)


def ends(model, **options):
    (signature,) = toco_py.convert(model, **options).imported
    return dict(zip(signature.input_names, map(repr, signature.graph.inputs))), signature.output_names


def old(build):
    """As TensorFlow 1.0 wrote it: an unknown shape is an empty one."""
    graph = v1.GraphDef.FromString(graph_bytes(build))
    graph.ClearField("versions")
    for node in graph.node:
        if node.op == "Placeholder":
            node.attr["shape"].shape.unknown_rank = False
    return graph.SerializeToString()


def classifier():
    hidden = tf.nn.relu(placeholder([None, 4]) @ floats(4, 6), "net/hidden")
    scaled = hidden * v1.placeholder_with_default(1.0, [], "gain")
    return tf.nn.softmax(scaled @ floats(6, 3), name="scores")


CLASSIFIER = graph_bytes(classifier)


def test_bookkeeping_is_ignored():
    def build():
        scores = classifier()
        v1.summary.merge([v1.summary.histogram("scores", scores)])
        tf.debugging.Assert(tf.reduce_all(scores > 0), [scores])
        v1.train.Saver([v1.get_variable("step", [])])
        placeholder([2], "unused")
        tf.constant(3) * 2

    inputs, outputs = ends(graph_bytes(build))
    assert (inputs, outputs) == ({"x": "float32[?, 4]"}, ["scores"])


def test_a_training_graph_offers_what_does_not_need_labels():
    def build():
        logits = tf.matmul(placeholder([None, 4]), v1.get_variable("w", [4, 3]), name="logits")
        tf.argmax(logits, 1, name="classes"), tf.nn.softmax(logits, name="scores")
        error = tf.sigmoid(logits) - placeholder([None, 3], "labels")
        v1.train.AdamOptimizer().minimize(tf.reduce_mean(error**2))

    with pytest.raises(ConversionError, match=r"--output_arrays.*classes,scores$"):
        toco_py.convert(graph_bytes(build))


def doubling(x):
    return tf.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y * 2 + x), [0, x])[1]


@pytest.mark.parametrize("form", [version_1, contextlib.nullcontext])
@pytest.mark.parametrize(
    "function", [doubling, lambda x: tf.map_fn(tf.sin, x), lambda x: tf.scan(tf.add, x), lambda x: tf.foldl(tf.add, x)]
)
def test_the_spare_variables_of_a_loop_are_no_outputs(form, function):
    with form():
        model = graph_bytes(lambda: tf.identity(function(placeholder([None, 4])), "y"))
    assert ends(model)[1] == ["y"]


@pytest.mark.parametrize(("form", "name"), [(version_1, "while/Exit"), (contextlib.nullcontext, "while/Identity_2")])
def test_a_loop_that_ends_the_graph_gives_its_variables(form, name):
    def build():
        x = placeholder([4])
        tf.while_loop(lambda y: y[0] < 9, lambda y: [y * 2 + x], [x])
        tf.negative(x, "other")

    with form():
        assert ends(graph_bytes(build))[1] == [name, "other"]


@pytest.mark.parametrize(
    ("style", "expected"), [("table", ["table", "masks"]), ("boxes", ["kept", "masks"]), ("shown", ["shown", "masks"])]
)
def test_detections_that_a_mask_head_reads_are_outputs(style, expected):
    def build():
        boxes, scores = placeholder([9, 4], "boxes"), placeholder([9], "scores")
        chosen = tf.image.non_max_suppression(boxes, scores, 3)
        kept = tf.gather(boxes, chosen, name="kept")
        if style == "table":
            kept = tf.concat([kept, tf.gather(scores, chosen)[:, None]], 1, "table")[:, :4]
        if style == "shown":
            tf.identity(kept, "shown")
        crops = tf.image.crop_and_resize(placeholder([1, 8, 8, 2]), kept, tf.zeros_like(chosen), [2, 2])
        tf.sigmoid(crops, "masks")

    assert ends(graph_bytes(build))[1] == expected


def test_a_lone_placeholder_keeps_its_default():
    model = graph_bytes(lambda: tf.negative(v1.placeholder_with_default([1.0, 2.0], [None], "x"), "y"))
    assert ends(model) == ({}, ["y"])
    assert interpret(toco_py.convert(model))[0].tolist() == [-1, -2]
    assert ends(model, input_arrays="x")[0] == {"x": "float32[?]"}
    assert ends(model, input_shapes="3")[0] == {"x": "float32[3]"}


def test_an_input_pipeline_is_cut_off():
    def build():
        data = v1.data.Dataset.from_tensor_slices((floats(8, 4), floats(8))).batch(2)
        tf.nn.top_k(v1.data.make_initializable_iterator(data).get_next(name="next")[0], 2, name="top")

    assert ends(graph_bytes(build)) == ({"next": "float32[?, 4]"}, ["top", "top:1"])


def test_a_decoder_is_offered_as_the_place_to_cut():
    def build():
        audio = tf.audio.decode_wav(placeholder([], dtype=tf.string), 1, 160, name="wav").audio
        tf.negative(tf.reshape(audio, [-1, 16], "frames"), "y")

    model = graph_bytes(build)
    with pytest.raises(ConversionError, match=r"--input_arrays wav$"):
        toco_py.convert(model)
    assert ends(model, input_arrays="wav")[0] == {"wav": "float32[160, 1]"}
    assert ends(model, input_arrays="frames")[0] == {"frames": "float32[10, 16]"}


@pytest.mark.parametrize("debug", ["DebugIdentity", "DebugIdentityV2", "DebugIdentityV3", "DebugGradientIdentity"])
def test_a_graph_dumped_while_it_ran(debug):
    graph = v1.GraphDef()
    for name, op, inputs in [("x", "_Arg", []), ("y", "Neg", ["x"]), ("z", debug, ["y"])]:
        graph.node.add(name=name, op=op, input=inputs).attr["T"].type = 1
    for index, name in [(1, "y"), (0, "z")]:
        graph.node.add(name=f"result_{name}", op="_Retval", input=[name]).attr["index"].i = index
    assert ends(graph.SerializeToString(), input_shapes="2") == ({"x": "float32[2]"}, ["z", "y"])
    assert np.array_equal(interpret(toco_py.convert(graph.SerializeToString(), input_shapes="2"), [1, 2])[0], [-1, -2])


def test_inner_tensors():
    assert ends(CLASSIFIER, input_arrays="net/hidden:0") == ({"net/hidden:0": "float32[?, 6]"}, ["scores"])
    assert ends(CLASSIFIER, output_arrays="net/hidden,x") == ({"x": "float32[?, 4]"}, ["net/hidden", "x"])
    assert ends(CLASSIFIER, input_arrays="gain,x")[0] == {"gain": "float32[]", "x": "float32[?, 4]"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output_arrays": "socres"}, "Did you mean 'scores'"),
        ({"output_arrays": "import/scores"}, "Did you mean 'scores'"),
        ({"output_arrays": "hidden"}, "Did you mean 'net/hidden'"),
        ({"output_arrays": "scores:1"}, "only 1"),
        ({"input_arrays": "gain"}, "'x'.*--input_arrays"),
        ({"input_shapes": "1,5"}, r"\[\?, 4\].*\[1, 5\]"),
        ({"input_shapes": "4"}, "rank"),
        ({"input_shapes": "1,4:2"}, "2 given, for 1 input"),
        ({"input_shapes": {"gain": []}}, "not an input"),
        ({"input_data_types": "INT32"}, "is float32"),
        ({"freeze": "gian=1"}, "Did you mean 'gain'"),
        ({"freeze": "gain=high"}, "not float32"),
        ({"freeze": "gain=[1,2]"}, r"shape \[2\]"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(ConversionError, match=message):
        toco_py.convert(CLASSIFIER, **options)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: tf.raw_ops.MatMul(a=x, b=floats(5, 4), transpose_b=True), "[?, 4]"),
        (lambda x: tf.nn.conv2d(x / 255 - floats(3), floats(1, 1, 3, 2), 1, "SAME"), "[?, ?, ?, 3]"),
        (lambda x: tf.nn.conv2d(tf.expand_dims(x, 0), floats(1, 1, 3, 2), 1, "SAME"), "[?, ?, 3]"),
        (lambda x: tf.transpose(x, [2, 0, 1]), "[?, ?, ?]"),
        (lambda x: placeholder([2], "other") / (1 - x), "[]"),
    ],
)
def test_an_empty_shape_is_decided_by_the_uses(function, expected):
    assert ends(old(lambda: function(placeholder(None))))[0]["x"] == f"float32{expected}"


@pytest.mark.parametrize("write", [old, graph_bytes])
def test_an_unknown_rank_is_asked_for(write):
    model = write(lambda: tf.reshape(placeholder(None), [-1, 6]) + placeholder([None, 6], "other"))
    with pytest.raises(ConversionError, match=r"--input_arrays x,other --input_shapes 'SHAPE:\?,6'"):
        toco_py.convert(model)
    assert ends(model, input_shapes="2,3:?,?")[0] == {"x": "float32[2, 3]", "other": "float32[?, 6]"}


def test_recorded_shapes():
    graph = v1.GraphDef.FromString(old(lambda: -placeholder(None)))
    graph.node[0].attr["_output_shapes"].list.shape.append(tf.TensorShape([None, 7]).as_proto())
    assert ends(graph.SerializeToString())[0] == {"x": "float32[?, 7]"}


def test_a_type_that_the_graph_does_not_give():
    graph = v1.GraphDef.FromString(graph_bytes(lambda: -placeholder([2])))
    del graph.node[0].attr["dtype"]
    with pytest.raises(ConversionError, match="--input_data_types"):
        toco_py.convert(graph.SerializeToString())
    assert ends(graph.SerializeToString(), input_data_types="FLOAT")[0] == {"x": "float32[2]"}


@pytest.mark.parametrize(
    "freeze",
    ["on=true,sizes=[1,2],fill=0.5", {"on:0": "True", "sizes": np.int64([1, 2]), "fill": np.full(2, 0.5)}],
)
def test_freeze(freeze):
    def build():
        x, sizes = placeholder([2]), placeholder([None], "sizes", tf.int32)
        scaled = tf.reshape(x * placeholder([2], "fill"), sizes)
        tf.cond(placeholder(None, "on", tf.bool), lambda: scaled, lambda: -scaled)

    result = toco_py.convert(graph_bytes(build), freeze=freeze)
    assert interpret(result, [2, 6])[0].tolist() == [[1, 3]]
    with pytest.raises(ConversionError, match="not int32"):
        toco_py.convert(graph_bytes(build), freeze="sizes=[1.5,2]")


@pytest.mark.parametrize("device", ["GPU", "MICRO"])
def test_for_a_device_only_an_open_batch_becomes_1(device):
    def convert(*shape):
        return Case(tf.tanh, np.zeros([2] * len(shape), np.float32), shapes=[shape]).convert(device=device)

    assert convert(None, 2).model[0].graph.inputs[0].shape == (1, 2)
    for shape in [(None,), (None, None)]:
        with pytest.raises(toco_py.ConversionError, match=r"needs every size.*--input_shapes"):
            convert(*shape)
