"""Reductions, products, convolutions and normalisation."""

import numpy as np
import pytest
import tensorflow as tf

from operators.rows import Row, i32, raw, table
from oracle import EVERYWHERE, TFLITE, Case, assert_close, floats, ints, run

EQUATIONS = ["abc,cd->abd", "abc,adc->adb", "abc,abc->", "...c,dc->d...", "aab,b->a", "abc->ca", "abc,d->dcba"]


def reductions(x):
    functions = (tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.reduce_min, tf.reduce_prod)
    choices = [([0, -1], False), ([1], True), (None, False), ([], False)]
    truths = [f(x > 0, *choice) for f in (tf.reduce_any, tf.reduce_all) for choice in choices]
    return [f(x, *choice) for f in functions for choice in choices], truths


def rankings(x):
    extremes = [tf.argmax(x, -1), tf.argmin(x, 0, tf.int32), tf.argmax(x > 0, 1), tf.argmax(x, 0, tf.int16)]
    return extremes, tf.math.top_k(x, 2), tf.cumsum(x, 1), tf.cumsum(x, 0, exclusive=True, reverse=True)


def products(x, y):
    return [tf.matmul(x, y), tf.matmul(x, y, adjoint_a=True), tf.matmul(x, y, adjoint_b=True)]


def open_image(function, *shape, **settings):
    """A row whose batch and spatial sizes are open in its second run."""
    return Row(function, floats(*shape), shapes=[[None] * (len(shape) - 1) + [shape[-1]]], **settings)


def convolutions(x):
    w, explicit = floats(3, 2, 4, 6), [[0, 0], [2, 0], [1, 3], [0, 0]]
    return [
        *(tf.nn.conv2d(x, w, [1, 2, 3, 1], padding) for padding in ("SAME", "VALID", explicit)),
        tf.nn.conv2d(x, w, 1, "SAME", dilations=[1, 2, 3, 1]),
        tf.nn.conv2d(x, w[:, :, :2], 2, "SAME"),
        tf.nn.depthwise_conv2d(x, w, [1, 2, 2, 1], "SAME"),
        tf.nn.depthwise_conv2d(x, w, [1, 1, 1, 1], explicit),
    ]


def transposed(w, strides, padding, dilations=1):
    """Back to the shape of x, from its convolution."""

    def function(x):
        settings = {"strides": [1, *strides, 1], "padding": padding}
        if x.shape.rank == 5:
            y = tf.nn.conv3d(x, w, **settings)
            return raw.Conv3DBackpropInputV2(input_sizes=tf.shape(x), filter=w, out_backprop=y, **settings)
        y = tf.nn.conv2d(x, w, dilations=dilations, **settings)
        return tf.compat.v1.nn.conv2d_backprop_input(
            tf.shape(x), w, y, dilations=[1, dilations, dilations, 1], **settings
        )

    return open_image(function, 2, *[8, 7, 5][: w.ndim - 2], w.shape[-2])


def batch_norms(x):
    scale, offset, mean, variance = np.abs(floats(4, 3)) + 0.5
    operands = {"x": x, "scale": scale, "offset": offset, "mean": mean, "variance": variance}
    results = [op(**operands, is_training=False)[0] for op in (raw.FusedBatchNorm, raw.FusedBatchNormV2)]
    training = raw.FusedBatchNormV3(**operands, exponential_avg_factor=0.25)[:3]
    return results, training, raw.FusedBatchNormV3(**operands, data_format="NCHW", is_training=False)[0]


ROWS = {
    "reductions": Row(reductions, floats(2, 3, 4)),
    "reductions of rank 7": Row(reductions, floats(2, 2, 1, 2, 1, 2, 2)),
    **{
        f"reductions in {t}": Row(reductions, ints(2, 3, 2, dtype=t) * 9, on=TFLITE)
        for t in ("int8", "uint8", "int32", "int64")
    },
    "rankings": Row(rankings, floats(3, 4, 5).round()),
    **{
        f"rankings in {t}": Row(rankings, ints(3, 4, dtype=t), on=TFLITE)
        for t in ("uint8", "int16", "uint32", "uint64")
    },
    "rankings beyond float64": Row(rankings, ints(3, 4, dtype=np.int64) + 2**60, on=TFLITE),
    "top k at run time": Row(tf.math.top_k, floats(2, 4), i32(3), also=[[floats(2, 4), i32(4)]]),
    "top k as int64": Row(lambda x: tf.math.top_k(x, 2, index_type=tf.int64), floats(5)),
    "matrix products": Row(products, floats(3, 3), floats(3, 3, seed=1)),
    "products that broadcast": Row(products, floats(2, 3, 3, 3), floats(2, 1, 3, 3)),
    "products of rank 7": Row(products, floats(2, 1, 2, 1, 2, 2, 2), floats(3, 1, 2, 1, 2, 2)),
    "products of integers": Row(products, ints(2, 3, 3) * 9999, ints(3, 3) * 999, on=TFLITE),
    "other products": Row(
        lambda x: [raw.BatchMatMul(x=x, y=x), raw.BatchMatMulV3(x=x, y=x, Tout=tf.float32, adj_y=True)], floats(2, 3, 3)
    ),
    "dense of rank 7": open_image(lambda x: tf.matmul(x, floats(3, 2)), 2, 1, 2, 2, 1, 2, 3),
    "einsum": Row(
        lambda x: [
            tf.einsum(e, *[x, *(floats(*[3] * len(t)) for t in e.split("->")[0].split(",")[1:])]) for e in EQUATIONS
        ],
        floats(3, 3, 3),
    ),
    "convolutions": open_image(convolutions, 2, 7, 8, 4),
    "image the size of the window": open_image(lambda x: tf.nn.conv2d(x, floats(2, 2, 3, 2), 1, "SAME"), 1, 2, 2, 3),
    "computed filter": Row(
        lambda x, w: [tf.nn.conv2d(x, w, 1, "SAME"), tf.nn.depthwise_conv2d(x, w, [1] * 4, "VALID")],
        floats(1, 5, 5, 2),
        floats(3, 3, 2, 2),
        shapes=[[None, None, None, 2], [3, 3, 2, 2]],
    ),
    "convolution of integers": Row(
        lambda x: tf.nn.conv2d(x, ints(2, 3, 2, 2), 2, "SAME"), ints(1, 5, 6, 2), shapes=[[None, None, None, 2]]
    ),
    "convolution in 3-D": open_image(
        lambda x: tf.nn.conv3d(x, floats(2, 3, 2, 2, 3), [1, 2, 1, 2, 1], "SAME"), 1, 4, 5, 3, 2
    ),
    "dilated in 3-D": open_image(
        lambda x: tf.nn.convolution(x, floats(2, 3, 1, 2, 3), padding="SAME", dilations=2), 1, 4, 5, 3, 2
    ),
    "general convolution": open_image(
        lambda x: raw.Conv(input=x, filter=floats(3, 2, 2, 4), strides=[1, 2, 1, 1], padding="SAME", batch_dims=2),
        2,
        2,
        5,
        4,
        2,
    ),
    "transposed": transposed(floats(3, 4, 2, 3), [2, 3], "SAME"),
    "transposed with gaps": transposed(floats(1, 2, 2, 3), [3, 3], "SAME"),
    "transposed without padding": transposed(floats(3, 2, 2, 3), [2, 3], "VALID"),
    "transposed with explicit padding": transposed(floats(3, 3, 2, 3), [2, 1], [[0, 0], [2, 0], [1, 2], [0, 0]]),
    "transposed in 3-D": transposed(floats(3, 2, 3, 2, 3), [2, 1, 3], "SAME"),
    "biases": Row(
        lambda x, b: [tf.nn.bias_add(x, b), tf.nn.bias_add(x, b, "NCHW"), raw.BiasAddV1(value=x, bias=b)],
        floats(2, 3, 3),
        floats(3),
    ),
    "batch norms": Row(batch_norms, floats(2, 3, 4, 3), shapes=[[None, 3, None, 3]]),
    "local response": open_image(lambda x: tf.nn.lrn(x, 2, 1.5, 0.3, 0.75), 1, 2, 3, 7),
}
test_operator = table(ROWS)


def test_transposed_convolutions_that_tensorflow_runs_only_on_a_gpu():
    """A dilated filter is one with holes, and a grouped one is several side by side."""
    x, w = floats(1, 4, 3, 4), floats(2, 3, 3, 4)
    holed = np.zeros((3, 5, 3, 4), np.float32)
    holed[::2, ::2] = w

    def back(x, w, channels, dilation=1):
        return tf.compat.v1.nn.conv2d_backprop_input(
            [1, 8, 6, channels], w, x, [1, 2, 2, 1], "SAME", dilations=[1, dilation, dilation, 1]
        )

    case = Case(lambda x: [back(x, w, 3, dilation=2), back(x, w, 6)], x)
    halves = [back(x[..., at : at + 2], w[..., at : at + 2], 3) for at in (0, 2)]
    for runtime in EVERYWHERE:
        conversion = case.convert(output_format="OPENVINO" if runtime == "openvino" else "TFLITE")
        for got, want in zip(run(conversion, runtime, [[x]])[0], [back(x, holed, 3), tf.concat(halves, -1)]):
            assert_close(got, want)


def check_retired(case, op, inputs, **attributes):
    """TensorFlow no longer runs `op`. It takes the place of the node "retired", which has its meaning."""
    graph = case.graph.as_graph_def()
    (node,) = [node for node in graph.node if node.name == "retired"]
    node.op, node.input[:] = op, inputs
    node.attr.clear()
    for name, value in attributes.items():
        setattr(node.attr[name], {bool: "b", int: "i", float: "f"}[type(value)], value)
    case.data = graph.SerializeToString()
    case.check(on=EVERYWHERE)


def test_old_spellings_of_attributes():
    mean = Case(lambda x, axes: tf.reduce_mean(x, axes, keepdims=True, name="retired"), floats(2, 3), i32([1]))
    check_retired(mean, "Mean", ["in0", "in1"], keepdims=True)
    product = Case(lambda x: tf.matmul(x, x, transpose_a=True, name="retired"), floats(2, 3))
    check_retired(product, "MatMul", ["in0", "in0"], adjoint_a=True)


def test_top_k_with_k_as_an_attribute():
    check_retired(Case(lambda x: tf.math.top_k(x, 2, name="retired"), floats(3, 4)), "TopK", ["in0"], k=2)


@pytest.mark.parametrize("scaled", [False, True])
def test_batch_norm_with_global_normalization(scaled):
    def meaning(x, mean, variance, beta, gamma):
        return tf.identity(
            tf.nn.batch_normalization(x, mean, variance, beta, gamma if scaled else None, 0.25), "retired"
        )

    case = Case(meaning, floats(1, 2, 2, 3), *np.abs(floats(4, 3)))
    attributes = {"variance_epsilon": 0.25, "scale_after_normalization": scaled}
    check_retired(case, "BatchNormWithGlobalNormalization", case.input_names, **attributes)
