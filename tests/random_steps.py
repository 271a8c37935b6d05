"""The operators of random graphs. Each step draws operands and returns (function, operands); a bad draw may raise."""

import numpy as np
import tensorflow as tf

FLOATS = ("float32", "float64")
INTEGERS = ("int32", "int64", "uint8", "int8", "int16")
NUMBERS = FLOATS + INTEGERS
STEPS = []


def step(weight=1, exact=True, steps=STEPS):
    """A step that is not `exact` may round floats differently from TensorFlow."""

    def register(function):
        function.exact = exact
        steps.extend([function] * weight)
        return function

    return register


@step(5, exact=False)
def arithmetic(g):
    x = g.operand(NUMBERS)
    functions = [tf.add, tf.add, tf.subtract, tf.multiply, tf.multiply, tf.maximum, tf.minimum]
    functions += [tf.math.squared_difference, tf.math.floordiv, lambda x, y: tf.raw_ops.Div(x=x, y=y)]
    functions += [] if x.dtype in FLOATS else [tf.math.floormod]
    return g.choice(functions), g.shuffled([x, g.partner(x)])


@step(exact=False)
def power(g):
    exponent = g.integer(0, 5)
    return lambda x: tf.pow(x, exponent), [g.operand(NUMBERS)]


@step(3, exact=False)
def smooth(g):
    functions = [tf.tanh, tf.sigmoid, tf.exp, tf.sin, tf.cos, tf.math.erf, tf.nn.elu, tf.nn.gelu, tf.nn.softplus]
    functions += [lambda x, f=f: f(tf.abs(x) + 0.5) for f in (tf.sqrt, tf.math.rsqrt, tf.math.log)]
    functions += [tf.square, tf.nn.softmax, tf.nn.log_softmax, tf.nn.leaky_relu, lambda x: tf.nn.gelu(x, True)]
    functions += [lambda x: x * tf.nn.relu6(x + 3) / 6, lambda x: tf.maximum(x, x * 0.25)]
    return g.choice([*functions, lambda x: tf.nn.relu(x) - 0.3 * tf.nn.relu(-x)]), [g.operand(FLOATS)]


@step(3)
def piecewise(g):
    functions = [tf.nn.relu, tf.nn.relu6, tf.abs, tf.negative, tf.sign, tf.floor, tf.math.ceil, tf.round]
    functions += [lambda x: tf.minimum(x, 6), lambda x: tf.maximum(x, 0), lambda x: tf.clip_by_value(x, -1, 1)]
    return g.choice(functions), [g.operand(NUMBERS)]


@step(2)
def compare(g):
    x = g.operand(NUMBERS)
    y = g.partner(x)
    equalities = [tf.equal, tf.not_equal] if x.dtype not in FLOATS or (x.is_exact and y.is_exact) else []
    return g.choice([tf.less, tf.less_equal, tf.greater, *equalities]), [x, y]


@step()
def logic(g):
    x = g.operand(["bool"])
    return g.choice([tf.logical_and, tf.logical_or, lambda x, y: ~x & y]), [x, g.partner(x)]


@step(2)
def select(g):
    x = g.operand()
    return tf.where, [g.partner(x, "bool"), x, g.partner(x)]


@step(2, exact=False)
def cast(g):
    x, dtype = g.operand(), g.choice([*NUMBERS, "float32", "bool"])
    # TensorFlow leaves it to the compiler what a float becomes when it is outside a narrow type.
    between = "int32" if x.dtype in FLOATS and dtype in INTEGERS else dtype
    return lambda x: tf.cast(tf.cast(x, between), dtype), [x]


@step(3, exact=False)
def reduce(g):
    x = g.operand()
    axes, keep = [axis for axis in range(x.rank) if g.chance(0.4)], g.chance()
    functions = [tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.reduce_min, tf.reduce_prod]
    function = g.choice([tf.reduce_any, tf.reduce_all] if x.dtype == "bool" else functions)
    if function is tf.reduce_mean and x.is_empty:  # TensorFlow would divide an integer by zero
        function = tf.reduce_sum
    return lambda x: function(x, axes, keep), [x]


@step(exact=False)
def cumsum(g):
    x = g.operand(NUMBERS)
    attributes = g.axis(x), g.chance(), g.chance()
    return lambda x: tf.cumsum(x, *attributes), [x]


@step()
def arg_extreme(g):
    x = g.operand(NUMBERS)
    function, axis, dtype = g.choice([tf.argmax, tf.argmin]), g.axis(x), g.choice([tf.int32, tf.int64])
    return lambda x: function(x, axis, dtype), [x]


@step()
def top_k(g):
    k, which, fixed = g.integer(0, 3), g.integer(0, 1), g.chance()
    return lambda x: tf.math.top_k(x, k if fixed else tf.minimum(tf.shape(x)[-1], k))[which], [g.operand(NUMBERS)]


@step(3)
def reshape(g):
    x = g.operand()
    cut, way = g.integer(0, x.rank), g.integer(0, 3)

    def reshaped(x):
        shape = tf.shape(x)
        if way == 0:
            return tf.reshape(x, tf.concat([shape[:cut], [-1]], 0))
        if way == 1:
            return tf.reshape(x, [tf.reduce_prod(shape[:cut]), tf.reduce_prod(shape[cut:])])
        return tf.reshape(x, tf.reverse(shape, [0])) if way == 2 else tf.expand_dims(x, cut)

    return reshaped, [x]


@step()
def squeeze(g):
    x = g.operand()
    axis = g.choice([axis for axis, size in enumerate(x.shape) if size == 1])
    return lambda x: tf.squeeze(x, axis), [x]


@step(3)
def transpose(g):
    x = g.operand()
    perm = g.shuffled(range(x.rank))
    return lambda x: tf.transpose(x, perm), [x]


@step(3)
def strided_slice(g):
    def bound():
        return g.integer(-4, 4) if g.chance(0.4) else None

    def item():
        if g.chance(0.3):
            return g.choice([0, 1, -1, None])
        return slice(bound(), bound(), g.choice([1, 1, 1, 2, -1, -2]))

    x = g.operand()
    items = [item() for _ in range(g.integer(1, x.rank))]
    if g.chance(0.3):
        items.insert(g.integer(0, len(items)), ...)
    return lambda x: x[tuple(items)], [x]


@step()
def slice_by_shape(g):
    x = g.operand()
    halved = np.array([g.chance(0.4) for _ in range(x.rank)], np.int32)
    if g.chance():
        return lambda x: tf.slice(x, tf.shape(x) // 2 * halved, [-1] * len(halved)), [x]
    return lambda x: tf.strided_slice(x, halved, tf.shape(x) - halved), [x]


@step()
def split(g):
    x = g.operand()
    axis, which = g.axis(x), g.integer(0, 1)
    sizes = g.choice([2, [1, -1], [-1, 2]])
    return lambda x: tf.split(x, sizes, axis)[which], [x]


@step(2)
def join(g):
    x = g.operand()
    alike = [y for y in g.values if (y.dtype, y.shapes) == (x.dtype, x.shapes)]
    function, axis = g.choice([tf.concat, tf.concat, tf.stack]), g.axis(x)
    return lambda *parts: function(parts, axis), [x, *(g.choice(alike) for _ in range(g.choice([1, 1, 2, 6])))]


@step(2)
def pad(g):
    x = g.operand()
    amounts = [[g.integer(0, 1) if g.chance() else 0 for _ in "ab"] for _ in range(x.rank)]
    mode, value = g.choice(["CONSTANT", "CONSTANT", "REFLECT", "SYMMETRIC"]), np.array(g.integer(0, 1), x.dtype)
    return lambda x: tf.pad(x, amounts, mode, value), [x]


@step()
def repeat(g):
    x = g.operand()
    counts = [g.choice([1, 1, 2]) for _ in range(x.rank)]
    if g.chance():
        return lambda x: tf.tile(x, counts), [x]
    return lambda x: tf.broadcast_to(x, tf.concat([[2], tf.shape(x)], 0)), [x]


@step()
def reverse(g):
    x = g.operand()
    axes = [axis for axis in range(x.rank) if g.chance()]
    return lambda x: tf.reverse(x, axes), [x]


@step(2)
def gather(g):
    x, indices = g.operand(), g.operand(["int32", "int64"])
    axis = g.axis(x)
    if g.chance():
        indices = g.constant([g.integer(1, 3)] * g.integer(0, 2), "int32")
    return lambda x, i: tf.gather(x, i % tf.shape(x, i.dtype)[axis], axis=axis), [x, indices]


@step(2)
def mask(g):
    x = g.operand(NUMBERS)
    inner = list(range(g.integer(1, x.rank), x.rank))
    way, threshold = g.integer(0, 2), g.choice([0, 1, 100])

    def masked(x):
        chosen = tf.reduce_any(x > threshold, inner)
        if way == 0:
            return tf.boolean_mask(x, chosen)
        places = tf.where(chosen)
        rows = tf.gather_nd(x, places)
        return rows if way == 1 else tf.scatter_nd(places, rows, tf.shape(x, tf.int64))

    return masked, [x]


@step(2)
def from_shape(g):
    x = g.operand()
    axis = g.axis(x)
    functions = [tf.shape, tf.size, tf.zeros_like, tf.ones_like, lambda x: tf.range(tf.shape(x)[axis])]
    functions += [lambda x: tf.shape(x, tf.int64)[axis], lambda x: tf.fill(tf.shape(x)[axis:] + 1, 2.5)]
    return g.choice(functions), [x]


@step()
def index_coding(g):
    x, which = g.operand(["int32", "int64", "uint8"]), g.integer(0, 1)
    axis = g.integer(-1, x.rank)
    return g.choice([lambda x: tf.one_hot(x, 3, axis=axis), lambda x: tf.unique(tf.reshape(x, [-1]))[which]]), [x]


@step(3, exact=False)
def matmul(g):
    x, flipped = g.operand(["float32", "int32"]), g.chance()
    if g.chance(0.6):
        weights = g.constant([x.shape[-1], g.integer(1, 4)], x.dtype)
        return g.choice([tf.matmul, lambda x, w: tf.tensordot(x, w, 1)]), [x, weights]
    return lambda x, y: tf.matmul(x, y, flipped, not flipped), [x, g.choice([x, g.partner(x)])]


@step(exact=False)
def einsum(g):
    x = g.operand(["float32"])
    left = "abcdefgh"[: x.rank]
    order = g.shuffled([axis for axis, (m, n) in enumerate(zip(*x.shapes)) if m == n])[: g.integer(1, 3)]
    right = "".join(left[axis] for axis in order) + "z"
    result = "".join(label for label in g.shuffled(left + "z") if g.chance(0.7))
    weights = g.constant([x.shape[axis] for axis in order] + [2], "float32")
    return lambda x, y: tf.einsum(f"{left},{right}->{result}", x, y), [x, weights]


@step(5, exact=False)
def convolution(g):
    x = g.operand(["float32"], ranks=(3, 4, 4, 5))
    spatial, channels, way = x.rank - 2, x.shape[-1], g.integer(0, 4)
    window, padding = [g.integer(1, 3) for _ in range(spatial)], g.choice(["SAME", "VALID"])
    weights = g.constant([*window, channels, g.integer(1, 3)], "float32")
    stride, dilation = g.choice([(1, 1), (1, 1), (2, 1), (1, 2)])
    margins = [[0, 0], *([g.integer(0, 2), g.integer(0, 1)] for _ in range(spatial)), [0, 0]]
    may_transpose = x.rank < 5 or not x.is_empty  # TensorFlow would crash

    def convolved(x, w):
        if way == 0:
            return tf.nn.depthwise_conv2d(x, w, [1, stride, stride, 1], padding, dilations=[dilation] * 2)
        if way == 1 and may_transpose:
            shape = tf.concat([tf.shape(x)[:1], tf.shape(x)[1:-1] * stride, [w.shape[-1]]], 0)
            return tf.nn.conv_transpose(x, tf.linalg.matrix_transpose(w), shape, stride, "SAME")
        if way == 2:
            return tf.nn.with_space_to_batch(
                x, [dilation] * spatial, padding, lambda y, _, mode: tf.nn.convolution(y, w, padding=mode), w.shape
            )
        return tf.nn.convolution(tf.pad(x, margins) if way == 3 else x, w, stride, padding)

    return convolved, [x, weights]


@step(4, exact=False)
def per_channel(g):
    x = g.operand(["float32"])
    vectors = [g.constant(x.shape[-1:], "float32") for _ in range(3)]

    def normalised(x, scale, shift, mean):
        return tf.compat.v1.nn.fused_batch_norm(x, scale, shift, mean, tf.abs(mean) + 1, is_training=False)[0]

    functions = [lambda x, a, b, c: tf.nn.bias_add(x, a), lambda x, a, b, c: (x - c) * a + b]
    functions += [lambda x, a, b, c: tf.nn.relu(x * a + b), lambda x, a, b, c: tf.nn.relu(x) + a * tf.minimum(x, 0)]
    return g.choice(functions + [normalised] * (x.rank == 4)), [x, *vectors]


@step(2, exact=False)
def image(g):
    window, stride, padding = g.integer(1, 3), g.integer(1, 2), g.choice(["SAME", "VALID"])
    size, method = [g.integer(1, 6), g.integer(1, 6)], g.choice(["bilinear", "nearest"])
    functions = [lambda x, f=f: f(x, window, stride, padding) for f in (tf.nn.max_pool2d, tf.nn.avg_pool2d)]
    functions += [lambda x, f=f: f(x, 2) for f in (tf.nn.depth_to_space, tf.nn.space_to_depth)]
    return g.choice([*functions, lambda x: tf.image.resize(x, size, method)]), [g.operand(["float32"], ranks=[4])]
