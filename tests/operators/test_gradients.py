"""Models that return derivatives."""

import numpy as np
import tensorflow as tf

from operators.rows import Row, f32, i32, i64, raw, table
from oracle import Case, assert_close, floats, ints, run


def derivative(function):
    return lambda *inputs: tf.gradients(tf.sin(function(*inputs)), inputs)


def of_positive(function):
    return lambda x: function(tf.abs(x) + 0.5)


def batch_norm(x, gamma, mean, variance):
    operands = {"y_backprop": x * x, "x": x, "scale": gamma, "reserve_space_1": mean, "reserve_space_2": variance}
    results = [
        raw.FusedBatchNormGrad(**operands, is_training=False),
        raw.FusedBatchNormGradV2(**operands, is_training=False),
        raw.FusedBatchNormGradV3(**operands, reserve_space_3=mean, is_training=False),
    ]
    return [tuple(result[:3]) for result in results]


def normalized(x):
    return tf.compat.v1.nn.fused_batch_norm(x, *(floats(4, seed=n) ** 2 for n in range(4)), is_training=False)[0]


def convolution(function, shape, filter_shape):
    shapes = [[None] * (len(shape) - 1) + [shape[-1]], filter_shape]
    return Row(derivative(function), floats(*shape), floats(*filter_shape) / 4, shapes=shapes)


def resizing(x):
    methods = raw.ResizeBilinear, raw.ResizeNearestNeighbor, raw.ResizeBicubic
    return [
        derivative(lambda y, f=f, flags=flags: f(images=y, size=[5, 3], **flags))(x)
        for f in methods
        for flags in ({}, {"align_corners": True}, {"half_pixel_centers": True})
    ]


def bags(gradient, indices, ids):
    operands = {"grad": gradient, "indices": indices, "segment_ids": ids}
    return [
        (
            getattr(raw, f"SparseSegment{kind}Grad")(**operands, output_dim0=6),
            tuple(getattr(raw, f"SparseSegment{kind}GradV2")(**operands, dense_output_dim0=6)),
        )
        for kind in ("Sum", "Mean", "SqrtN")
    ]


def simulated(x, low, high):
    operands = {"gradients": x * x, "inputs": x}
    return [
        raw.FakeQuantWithMinMaxArgsGradient(**operands, min=-1, max=0.5),
        *(tuple(raw.FakeQuantWithMinMaxVarsGradient(**operands, min=low[at], max=high[at])) for at in (0, 1)),
        tuple(raw.FakeQuantWithMinMaxVarsPerChannelGradient(**operands, min=low, max=high, num_bits=4)),
    ]


MAXIMA = [
    lambda x: raw.MaxPoolV2(input=x, ksize=[1, 2, 3, 1], strides=[1, 1, 2, 1], padding="VALID"),
    lambda x: tf.nn.max_pool_with_argmax(x, 2, 2, "SAME")[0],
]
SMOOTH = [tf.nn.elu, tf.nn.selu, tf.nn.softplus, tf.nn.softsign, tf.sigmoid, tf.tanh]
KINKED = [tf.nn.relu, tf.nn.relu6, tf.nn.leaky_relu]
POWERS = [of_positive(function) for function in (tf.sqrt, tf.math.rsqrt, tf.math.reciprocal)]
TIED = ints(2, 5, 6, 2, low=0, high=3, dtype="float32")

test_gradient = table(
    {
        "elementwise": Row(lambda x: [derivative(f)(x) for f in SMOOTH + KINKED + POWERS], floats(3, 9) * 4),
        "bias": Row(derivative(tf.nn.bias_add), floats(2, 3, 4), floats(4)),
        "broadcast": Row(derivative(tf.multiply), floats(2, 1, 4), floats(3, 1)),
        "repeated axes": Row(
            lambda x, y: raw.BroadcastGradientArgs(s0=x, s1=y),
            i32([2, 1, 1]),
            i32([3, 1]),
            shapes=[[3], [2]],
            also=[[i32([1, 1, 3]), i32([1, 3])], [i32([1, 1, 1]), i32([1, 1])]],
        ),
        "computed axes": Row(
            lambda x, axes: [f(x, axes, keepdims=True) for f in (tf.reduce_mean, tf.reduce_max)],
            floats(2, 3, 4),
            i32([0, -1]),
            also=[[floats(2, 3, 4), i32([])]],
        ),
        "batch norm": Row(batch_norm, floats(2, 3, 3, 4), floats(4), floats(4), floats(4) ** 2),
        "through batch norm": Row(derivative(normalized), floats(2, 3, 3, 4), shapes=[[None, None, None, 4]]),
        "slice": Row(derivative(lambda x: x[1, None, ::-2]), floats(3, 5, 2)),
        "average": Row(derivative(lambda x: tf.nn.avg_pool2d(x, 3, 2, "SAME")), floats(2, 5, 6, 2)),
        "maximum": Row(derivative(lambda x: tf.nn.max_pool2d(x, 3, 2, "SAME")), TIED),
        "other maxima": Row(lambda x: [derivative(pool)(x) for pool in MAXIMA], TIED),
        "volumes": Row(
            lambda x: [derivative(lambda y, f=f: f(y, 2, 2, "SAME"))(x) for f in (tf.nn.max_pool3d, tf.nn.avg_pool3d)],
            floats(2, 3, 4, 3, 2),
        ),
        "batch statistics": Row(
            derivative(lambda *operands: tf.compat.v1.nn.fused_batch_norm(*operands)[0]),
            floats(2, 3, 3, 4),
            floats(4),
            floats(4, seed=1),
        ),
        "filter": convolution(lambda x, w: tf.nn.conv2d(x, w, [2, 1], "SAME"), (2, 5, 6, 3), (3, 2, 3, 4)),
        "padded filter": convolution(
            lambda x, w: tf.nn.conv2d(x, w, 1, [[0, 0], [1, 2], [0, 1], [0, 0]]), (2, 5, 6, 3), (2, 2, 3, 2)
        ),
        "depthwise filter": convolution(
            lambda x, w: tf.nn.depthwise_conv2d(x, w, [1, 2, 2, 1], "VALID"), (2, 6, 5, 3), (3, 2, 3, 2)
        ),
        "volume filter": convolution(
            lambda x, w: tf.nn.conv3d(x, w, [1] * 5, "SAME"), (2, 3, 4, 3, 2), (2, 2, 3, 2, 3)
        ),
        "branches": Row(
            derivative(lambda x, w: tf.cond(x[0, 0] > 0, lambda: tf.tanh(x @ w) @ w, lambda: tf.sin(x) * w[0])),
            abs(floats(2, 3)),
            floats(3, 3),
            also=[[-abs(floats(4, 3)), floats(3, 3)], [abs(floats(1, 3)), floats(3, 3)]],
        ),
        "resizing": Row(resizing, floats(2, 3, 4, 2)),
        "mirror": Row(derivative(lambda x: tf.pad(x, [[1, 2], [0, 2]], "REFLECT")), floats(3, 4)),
        "response": Row(derivative(lambda x: tf.nn.lrn(x, 1, 2.0, 0.3, 0.75)), floats(1, 2, 3, 5)),
        "bags": Row(bags, floats(3, 2), i32([4, 0, 4, 2]), i32([0, 0, 0, 2])),
        "filled rows": Row(
            lambda places, gradient: [
                raw.SparseFillEmptyRowsGrad(reverse_index_map=places, grad_values=gradient),
                raw.RaggedFillEmptyRowsGrad(reverse_index_map=places, grad_values=gradient),
                raw.InvGrad(y=gradient, dy=gradient),
            ],
            i64([0, 3, 1]),
            floats(5),
        ),
        "simulated quantisation": Row(simulated, floats(5, 3), f32([-0.5, 0, -2]), f32([1, 0, 0.1])),
    }
)


def test_grouped_and_dilated_filters():
    """TensorFlow has no CPU kernel for these. The convolution is linear, so each weight's gradient is a product."""
    x, filters, gradient = floats(2, 5, 6, 4), floats(2, 2, 2, 6), floats(2, 5, 6, 6)
    window = {"strides": [1] * 4, "padding": "SAME", "dilations": [1, 2, 1, 1]}

    def gradients(x, filters, gradient):
        operands = {"input": x, "filter": filters, "out_backprop": gradient, **window}
        return raw.Conv2DBackpropFilterV2(**operands), raw.Conv2DBackpropInputV2(**operands)

    def product(x, filters):
        parts = [tf.nn.conv2d(y, w, **window) for y, w in zip(np.split(x, 2, -1), np.split(filters, 2, -1))]
        return np.vdot(np.concatenate(parts, -1), gradient)

    conversion = Case(gradients, x, filters, gradient).convert()
    by_filters, by_x = run(conversion, "xnnpack", [[x, filters, gradient]])[0]
    for seed in (1, 2, 3):
        other_x, other_filters = floats(*x.shape, seed=seed), floats(*filters.shape, seed=seed)
        assert_close(np.vdot(by_filters, other_filters), product(x, other_filters), 1e-4)
        assert_close(np.vdot(by_x, other_x), product(other_x, filters), 1e-4)
