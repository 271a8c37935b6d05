"""The .xml and .bin files."""

from xml.etree import ElementTree

import numpy as np
import pytest
import tensorflow as tf

import openvino
import toco_py
from oracle import Case, check, floats

ON = ["openvino"]


def saved(conversion, folder):
    conversion.save(folder / "model.xml")
    return (folder / "model.xml").read_bytes(), (folder / "model.bin").read_bytes()


def layer_types(conversion, folder):
    return [layer.get("type") for layer in ElementTree.fromstring(saved(conversion, folder)[0]).iter("layer")]


def network(x):
    x = tf.nn.relu(tf.nn.conv2d(x, floats(3, 3, 8, 32) / 8, 1, "SAME") + floats(32))
    return tf.reshape(x, [1, -1]) @ floats(512, 20)


@pytest.mark.parametrize(
    "name, stored",
    [(name, name) for name in ('a"/><layer id="9', "x, y & 'z'", "é\t名\n", "]]>--\\")] + [("bell\x07", "bell\\x07")],
)
def test_names_stay_text(name, stored, tmp_path):
    graph = Case(tf.tanh, floats(3)).graph.as_graph_def()
    source, middle, end = graph.node
    source.name, middle.name, end.name = f"in {name}", f"middle {name}", f"out {name}"
    middle.input[0], end.input[0] = source.name, middle.name
    document, _ = saved(toco_py.convert(graph.SerializeToString(), output_format="OPENVINO"), tmp_path)
    names = [layer.get("name") for layer in ElementTree.fromstring(document).iter("layer")]
    assert names == [f"in {stored}", f"middle {stored}", f"out {stored}/result"]
    model = openvino.Core().read_model(tmp_path / "model.xml")
    assert [port.names for port in [*model.inputs, *model.outputs]] == [{f"in {stored}"}, {f"out {stored}"}]


def test_every_output_answers_to_its_own_name(tmp_path):
    def function(x):
        return x + 1, tf.cast(x + 1, tf.int64), tf.cast(x + 1, tf.int16), tf.constant(2.5)

    saved(check(function, np.int32([1, 2]), on=ON), tmp_path)
    compiled = openvino.Core().compile_model(tmp_path / "model.xml", "CPU")
    assert [port.names for port in compiled.outputs] == [{"out0"}, {"out1"}, {"out2"}, {"out3"}]


def test_the_bytes_are_the_same_on_every_run(tmp_path):
    case = Case(network, floats(1, 4, 4, 8))
    conversion = case.convert(output_format="OPENVINO")
    first = saved(conversion, tmp_path)
    assert saved(conversion, tmp_path) == saved(case.convert(output_format="OPENVINO"), tmp_path) == first


def test_equal_weights_are_stored_once_and_nearly_equal_ones_apart(tmp_path):
    weights = floats(128, 128)
    near = weights.copy()
    near[77, 1] += 1

    def function(x):
        return tf.tanh(tf.tanh(tf.tanh(x @ weights) @ weights.copy()) @ near) @ near.copy() + tf.fill([64, 128], 3.0)

    _, data = saved(check(function, floats(1, 128) / 9, on=ON, tolerance=1e-3), tmp_path)
    assert 2 * weights.nbytes <= len(data) < 2 * weights.nbytes + 256


def test_one_filter_for_a_convolution_and_its_transpose():
    def function(x):
        weights = tf.constant(floats(3, 3, 4, 4))
        return tf.nn.conv2d(x, weights, 1, "SAME"), tf.nn.conv2d_transpose(x, weights, [1, 12, 14, 4], 2, "SAME")

    check(function, floats(1, 6, 7, 4), on=ON)


def test_float16_halves_the_weights(tmp_path):
    case = Case(network, floats(1, 4, 4, 8))
    _, full = saved(case.convert(output_format="OPENVINO"), tmp_path)
    document, half = saved(
        case.check(on=ON, tolerance=2e-3, post_training_quantize=True, quantize_to_float16=True), tmp_path
    )
    assert len(half) < 0.51 * len(full)
    assert document.count(b'name="decompression"') == 2


def test_layer_normalisation_is_one_layer(tmp_path):
    def spelled_out(x):
        centred = x - tf.reduce_mean(x, -1, keepdims=True)
        return centred / tf.sqrt(tf.reduce_mean(centred * centred, -1, keepdims=True) + 1e-3)

    def in_one_pass(x):
        mean = tf.reduce_mean(x, -1, keepdims=True)
        variance = tf.maximum(tf.reduce_mean(x * x, -1, keepdims=True) - tf.square(mean), 0)
        return (x - mean) * tf.math.rsqrt(variance + 1e-3)

    def function(x):
        x = tf.nn.batch_normalization(x, *tf.nn.moments(x, [2], keepdims=True), floats(6), floats(6, seed=1), 1e-5)
        return in_one_pass(spelled_out(x))

    types = layer_types(check(function, floats(2, 3, 6), shapes=[[None, None, 6]], on=ON), tmp_path)
    assert types.count("MVN") == 3 and "ReduceMean" not in types


def test_the_name_must_end_in_xml(tmp_path):
    with pytest.raises(toco_py.ConversionError, match=r"\.xml"):
        Case(tf.tanh, floats(3)).convert(output_format="OPENVINO").save(tmp_path / "model.bin")
    assert not list(tmp_path.iterdir())


def test_a_complex_input_is_refused():
    with pytest.raises(toco_py.ConversionError, match="'in0' is complex64"):
        Case(lambda z: z, np.complex64([1j])).convert(output_format="OPENVINO")


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize("head", [lambda x, e: tf.matmul(x, e, transpose_b=True), lambda x, e: x @ tf.transpose(e) + 1])
def test_a_tied_embedding_is_stored_once(head, half, tmp_path):
    table = floats(500, 32)

    def function(ids):
        embedding = tf.constant(table)
        return head(tf.tanh(tf.gather(embedding, ids)), embedding)

    conversion = check(function, np.int32([[3, 499, 0]]), on=ON, tolerance=1e-3, quantize_to_float16=half)
    assert len(saved(conversion, tmp_path)[1]) < 1.1 * table.nbytes / (1 + half)
