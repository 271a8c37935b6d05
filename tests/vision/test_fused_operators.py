import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import op_def_library

from oracle import EVERYWHERE, Case, assert_close, check, floats, run
from toco_py import ConversionError

WINDOW = {"strides": [1, 2, 1, 1], "padding": "SAME"}
STATISTICS = [floats(4), floats(4, seed=1), floats(4, seed=2), np.abs(floats(4, seed=3))]


def hidden(name, **arguments):
    """TensorFlow makes no Python function for its optimisers' operators."""
    with tf.Graph().as_default() as empty:
        definition = empty.op_def_for_type(name)
    defaults = {
        attribute.name: getattr(value, kind) if (kind := value.WhichOneof("value")) != "list" else list(value.list.i)
        for attribute in definition.attr
        if (value := attribute.default_value).WhichOneof("value") and not attribute.name.startswith("num_")
    }
    return tf.nest.flatten(op_def_library.apply_op(name, name="fused", **defaults | arguments))[0]


def check_same(fused, plain, x):
    """For operators that have no CPU kernel: compare with the steps that they stand for."""
    (want,) = Case(plain, x).expected([x])
    conversion = Case(fused, x).convert()
    for runtime in ("interpreter", "xnnpack", "plain"):
        assert_close(run(conversion, runtime, [[x]])[0][0], want)


def fused_conv(x, steps, operands):
    operands = [tf.constant(operand) for operand in operands]
    common = {"input": x, "filter": floats(3, 2, 2, 4), "args": operands, "num_args": len(operands), "host_args": []}
    return hidden("_FusedConv2D", **common, **WINDOW, fused_ops=steps, leakyrelu_alpha=0.3, epsilon=0.01)


def test_fused_conv():
    def layers(x):
        return [
            fused_conv(x, [first, *activation], operands)
            for first, operands in [("BiasAdd", STATISTICS[:1]), ("FusedBatchNorm", STATISTICS)]
            for activation in ([], ["Relu"], ["Relu6"], ["Elu"], ["LeakyRelu"])
        ]

    check(layers, floats(2, 5, 6, 2), on=EVERYWHERE)


@pytest.mark.parametrize(
    ("step", "function"),
    [
        ("Tanh", tf.tanh),
        ("Sigmoid", tf.sigmoid),
        ("GeluExact", tf.nn.gelu),
        ("GeluApproximate", lambda x: tf.nn.gelu(x, approximate=True)),
        ("_FusedHardSwish", lambda x: x * tf.nn.relu6(x + 3) / 6),
        ("_MklSwish", lambda x: x * tf.sigmoid(x)),
    ],
)
def test_fused_mat_mul(step, function):
    weights, bias, residual = floats(4, 3), floats(4), floats(2, 4)
    steps = {"fused_ops": ["BiasAdd", "Add", step], "transpose_b": True}
    check_same(
        lambda x: hidden("_FusedMatMul", a=x, b=weights, args=[bias, residual], **steps),
        lambda x: function(x @ weights.T + bias + residual),
        floats(2, 3),
    )


def test_fused_depthwise_conv():
    common = {"filter": floats(3, 3, 2, 2), "strides": [1, 2, 2, 1], "padding": "SAME"}
    steps = {"args": STATISTICS[:1], "fused_ops": ["BiasAdd", "Relu6"]}
    check_same(
        lambda x: hidden("_FusedDepthwiseConv2dNative", input=x, **common, **steps),
        lambda x: tf.nn.relu6(tf.raw_ops.DepthwiseConv2dNative(input=x, **common) + STATISTICS[0]),
        floats(1, 5, 6, 2),
    )


def test_fused_batch_norm_with_a_side_input():
    common = dict(zip(("scale", "offset", "mean", "variance"), STATISTICS), is_training=False)
    check_same(
        lambda x: hidden("_FusedBatchNormEx", x=x, **common, side_input=[x * x], activation_mode="Relu"),
        lambda x: tf.nn.relu(tf.raw_ops.FusedBatchNormV3(x=x, **common)[0] + x * x),
        floats(2, 3, 3, 4),
    )


def test_composed_functions():
    check_same(
        lambda x: hidden("_UnaryOpsComposition", x=x, op_names=["Neg", "Relu", "Log1p", "Tanh"]),
        lambda x: tf.tanh(tf.math.log1p(tf.nn.relu(-x))),
        floats(2, 3),
    )


def test_an_unknown_step_is_refused():
    with pytest.raises(ConversionError, match="'Mystery' is unknown"):
        Case(lambda x: fused_conv(x, ["BiasAdd", "Mystery"], STATISTICS[:1]), floats(1, 4, 4, 2)).convert()


@pytest.mark.parametrize(("mode", "corners"), [("REFLECT", False), ("SYMMETRIC", True)])
def test_fused_resize_and_pad(mode, corners):
    def layers(x):
        common = {"input": x, "paddings": [[0, 0], [1, 2], [2, 1], [0, 0]], "filter": floats(3, 2, 2, 4), "mode": mode}
        return [
            tf.raw_ops.FusedPadConv2D(**common, **WINDOW),
            tf.raw_ops.FusedResizeAndPadConv2D(**common, **WINDOW, size=[8, 9], resize_align_corners=corners),
        ]

    check(layers, floats(1, 5, 6, 2), on=EVERYWHERE)  # TensorFlow's kernel repeats the first image of a small batch


@pytest.mark.parametrize("padding", ["SAME", "VALID", [[0, 0], [2, 1], [0, 1], [0, 0]]])
@pytest.mark.parametrize(("stride", "multiplier"), [(1, 1), (2, 1), (3, 2)])
def test_transposed_depthwise_conv(padding, stride, multiplier):
    def there_and_back(x):
        filters, strides = floats(4, 2, 3, multiplier), [1, stride, stride, 1]
        y = tf.nn.depthwise_conv2d(x, filters, strides, padding)
        return tf.nn.depthwise_conv2d_backprop_input(tf.shape(x), filters, y, strides, padding)

    check(there_and_back, floats(2, 7, 8, 3), on=EVERYWHERE)
    check(
        there_and_back, floats(2, 7, 8, 3), also=[(floats(1, 6, 5, 3),)], shapes=[[None, None, None, 3]], on=EVERYWHERE
    )
