"""Functions that stand for an operator."""

import numpy as np
import pytest
import tensorflow as tf
from flatbuffers import flexbuffers
from tensorflow.core.framework.attr_value_pb2 import AttrValue

import toco_py
from inputs.exporting import interpret, save_function, v1
from oracle import EVERYWHERE, Case, assert_close, check, floats, run
from toco_py import ConversionError

SETTINGS = {"max_detections": 4, "max_classes_per_detection": 1, "num_classes": 2, "use_regular_nms": False}
SETTINGS |= {"nms_score_threshold": 0.01, "nms_iou_threshold": 0.5}
SETTINGS |= {"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
ANCHORS = np.float32([[k / 6, k / 6, 0.2, 0.3] for k in range(6)])
FEED = [floats(1, 6, 4), abs(floats(1, 6, 3))]
X = floats(2, 3)


def attribute(value):
    return AttrValue(**{{int: "i", float: "f", bool: "b"}[type(value)]: value})


def interface(name, **attributes):
    return str(v1.NameAttrList(name=name, attr={key: attribute(value) for key, value in attributes.items()}))


def implementing(text, body):
    return tf.function(body, experimental_implements=text, autograph=False)


FUSABLE = interface("Blur", tfl_fusable_op=True, radius=2)
STUBS = {
    "zeros": lambda offsets, scores, anchors: [tf.constant(0.0) for _ in range(4)],
    "reads its arguments": lambda offsets, scores, anchors: [tf.reduce_sum(offsets) * 0 for _ in range(4)],
}


@pytest.mark.parametrize("body", STUBS)
@pytest.mark.parametrize("as_text", [False, True])
def test_a_post_processing_stub_is_the_operator(body, as_text):
    text = interface("TFLite_Detection_PostProcess", **SETTINGS)
    case = Case(lambda *inputs: implementing(text, STUBS[body])(*inputs, tf.constant(ANCHORS, name="anchors")), *FEED)
    graph = v1.GraphDef.FromString(case.data)
    if as_text:
        graph.library.function[0].attr["_implements"].s = text.encode()
    node = graph.node.add(name="real", op="TFLite_Detection_PostProcess", input=["in0", "in1", "anchors"])
    for key, value in SETTINGS.items():
        node.attr[key].CopyFrom(attribute(value))
    case.data = graph.SerializeToString()
    expected = interpret(toco_py.convert(case.data, output_arrays="real,real:1,real:2,real:3"), *FEED)
    assert expected[3] == 4
    for runtime in EVERYWHERE:
        result = case.convert(output_format="OPENVINO" if runtime == "openvino" else "TFLITE")
        for got, want in zip(run(result, runtime, [FEED])[0], expected, strict=True):
            assert_close(got, want)


def test_tensorflow_is_no_reference_for_a_stub(tmp_path):
    stub = implementing(interface("TFLite_Detection_PostProcess", **SETTINGS), STUBS["zeros"])
    anchors, specs = tf.Variable(ANCHORS), [tf.TensorSpec(x.shape) for x in FEED]
    folder = save_function(tmp_path, lambda a, b: stub(a, b, anchors.read_value()), *specs, anchors=anchors)
    assert "only a stub" in str(toco_py.convert(folder).validate({"a": FEED[0], "b": FEED[1]}))


def test_a_post_processing_stub_needs_its_settings():
    stub = implementing("TFLite_Detection_PostProcess", STUBS["zeros"])
    with pytest.raises(ConversionError, match="'num_classes' is missing"):
        Case(lambda *inputs: stub(*inputs, tf.constant(ANCHORS)), *FEED).convert()


def test_an_embedding_stub_is_a_lookup():
    stub = implementing("embedding_matmul", lambda table, ids: tf.zeros([3, 3]))
    case = Case(stub, X, np.int32([1, 1, 0]))
    assert_close(run(case.convert(), "plain", [case.inputs])[0][0], X[[1, 1, 0]])


NAMES = [FUSABLE, "addons:DenseImageWarp", interface("addons:MaxUnpooling2D"), interface("tftext:Ngrams")]
NAMES += ["LSTMCellSimple", "LayerNormalizedLstmCellSimple", "non_max_suppression_padded_v2"]
BODIES = [
    lambda x: x,
    lambda x: tf.zeros_like(x),
    lambda x: tf.ones(tf.shape(x)),
    lambda x: tf.function(lambda y: tf.ones(3))(x),
]


@pytest.mark.parametrize("text", NAMES)
def test_a_stub_is_refused_and_a_real_body_is_inlined(text):
    for body in BODIES:
        with pytest.raises(ConversionError, match="only a stub"):
            Case(implementing(text, body), X, shapes=[[None, 3]]).convert()
    check(implementing(text, lambda x: tf.function(lambda y: tf.sin(y))(x)), X)


def test_a_stub_of_a_keras_lstm_is_refused():
    stub = tf.function(lambda x: tf.zeros(3), experimental_attributes={"api_implements": "lstm_1234"})
    with pytest.raises(ConversionError, match="only a stub"):
        Case(stub, X).convert()


def test_other_names_mean_nothing():
    check(implementing("my.zeros", lambda x: tf.zeros_like(x)), X)


@pytest.mark.parametrize("body", [lambda x: tf.sin(x), lambda x: tf.zeros_like(x)])
def test_a_fusable_function_becomes_a_custom_operator(body):
    result = Case(implementing(FUSABLE, body), X).convert(allow_custom_ops=True)
    (operator,) = result.model[0].graph.operators
    assert (operator.op.name, operator.outputs[0].shape) == ("Blur", (2, 3))
    assert bytes(flexbuffers.Dumps({"radius": 2})) in result.to_bytes()
