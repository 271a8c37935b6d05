"""Where the Transposes end up, and what the ends of an OpenVINO model look like."""

import numpy as np
import pytest
import tensorflow as tf

import openvino
import toco_py
from oracle import Case, assert_close, check, floats, op_names, run

ON = ["openvino"]


def conv(x, outputs, size=1, stride=1):
    weights = floats(*[size] * (len(x.shape) - 2), x.shape[-1], outputs) / (size * x.shape[-1])
    return tf.nn.convolution(x, weights, stride, "SAME") + floats(outputs)


def inverted_residual(x, stride):
    y = tf.nn.relu6(conv(x, 12))
    if stride > 1:
        y = tf.pad(y, [[0, 0], [0, 1], [0, 1], [0, 0]])
    y = tf.nn.relu6(
        tf.nn.depthwise_conv2d(y, floats(3, 3, 12, 1), [1, stride, stride, 1], "VALID" if stride > 1 else "SAME")
    )
    y *= tf.sigmoid(conv(tf.reduce_mean(y, [1, 2], keepdims=True), 12))
    return conv(y, 4) + x if stride == 1 else conv(y, 4)


def features(image):
    x = conv(image / 2 - floats(3), 4, 3, 2)
    for stride in (1, 2, 1):
        x = inverted_residual(x, stride)
    return x


def mobilenet(image):
    return tf.nn.softmax(tf.reduce_mean(features(image), [1, 2]) @ floats(4, 5))


def unet(image):
    skip = tf.nn.relu(conv(image, 4, 3))
    small = tf.nn.max_pool2d(tf.pad(skip, [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT"), 3, 2, "VALID")
    up = tf.image.resize(conv(small, 4), tf.shape(skip)[1:3])
    return tf.nn.softmax(tf.concat([up, skip[..., ::2], tf.tile(image[..., :1], [1, 1, 1, 2])], -1))


def transposes(conversion):
    return op_names(conversion).count("Transpose")


@pytest.mark.parametrize("shape", [[1, 16, 12, 3], [None, None, None, 3]])
@pytest.mark.parametrize("network, count", [(mobilenet, 1), (features, 2), (unet, 2)])
def test_a_plain_network_keeps_a_transpose_only_at_its_ends(network, count, shape):
    assert transposes(check(network, floats(1, 16, 12, 3), shapes=[shape], on=ON)) == count


@pytest.mark.parametrize("shape", [(2, 4, 5, 3), (2, 3, 4, 5, 3)])
def test_where_and_gather_nd_see_tensorflows_order(shape):
    def function(image):
        x = tf.nn.relu(conv(image, 6, 3))
        places = tf.where(x > 0.5)
        return places, tf.gather_nd(x, places), tf.gather_nd(x, places[:, :2]), tf.reshape(x, [-1, 4])

    assert transposes(check(function, floats(*shape), on=ON)) == 2


@pytest.mark.parametrize("shape", [(3, 4, 5, 3), (3, 3, 4, 5, 3)])
def test_gather_nd_between_convolutions(shape):
    def function(image, keep):
        return conv(tf.gather_nd(conv(image, 4, 3), tf.where(keep)), 2, 3)

    image = floats(*shape)
    assert transposes(check(function, image, [True, False, True], also=[[image, [False] * 3]], on=ON)) == 4


def test_a_graph_that_is_channels_first_already_needs_no_transposes():
    def function(x):
        for _ in range(2):
            x = tf.transpose(conv(tf.transpose(x, [0, 2, 3, 1]), 3, 3), [0, 3, 1, 2])
            x = tf.tanh(x * floats(3, 1, 1)) + x
        return x

    assert transposes(check(function, floats(2, 3, 5, 4), on=ON)) == 0


def test_convolutions_inside_a_loop():
    def function(x, count):
        return tf.while_loop(lambda i, y: i < count, lambda i, y: [i + 1, conv(tf.tanh(conv(y, 4)), 3, 3)], [0, x])[1]

    assert transposes(check(function, floats(1, 5, 4, 3), np.int32(3), on=ON)) == 2


def read(conversion, folder):
    conversion.save(folder / "model.xml")
    return openvino.Core().read_model(folder / "model.xml")


def layouts(model):
    return [str(openvino.layout_helpers.get_layout(port)) for port in [*model.inputs, *model.outputs]]


def two_ends(image, scale):
    return features(image * scale), mobilenet(image)


def test_images_are_labelled(tmp_path):
    model = read(Case(two_ends, floats(1, 16, 12, 3), floats(3)).convert(output_format="OPENVINO"), tmp_path)
    assert layouts(model) == ["[N,H,W,C]", "[...]", "[N,H,W,C]", "[...]"]


def test_nchw_exposes_the_images_and_records_their_order(tmp_path):
    case = Case(two_ends, floats(2, 16, 12, 3), floats(3))
    conversion = case.convert(output_format="OPENVINO", layout="NCHW")
    assert transposes(conversion) == 0
    (image, scale), (maps, scores) = case.inputs, case.expected(case.inputs)
    ((got_maps, got_scores),) = run(conversion, "openvino", [[image.transpose(0, 3, 1, 2).copy(), scale]])
    assert_close(got_maps, maps.transpose(0, 3, 1, 2))
    assert_close(got_scores, scores)
    model = read(conversion, tmp_path)
    assert layouts(model) == ["[N,C,H,W]", "[...]", "[N,C,H,W]", "[...]"]
    for name in ("in0", "out0"):
        assert model.get_rt_info(["tensorflow_layouts", name, "layout"]).astype(str) == "[N,H,W,C]"
        assert model.get_rt_info(["tensorflow_layouts", name, "order"]).astype(str) == "0,3,1,2"


def test_nchw_without_images_is_refused():
    with pytest.raises(toco_py.ConversionError, match="no input or output is an image"):
        Case(tf.tanh, floats(3)).convert(output_format="OPENVINO", layout="NCHW")
