"""LSTMs are recognised by their dataflow. Whatever only resembles one keeps its meaning."""

import pytest
import tensorflow as tf

from microcontrollers import builtins, decibels, dense, quantized
from oracle import Case, floats

LSTM, UNITS, STEPS = "UNIDIRECTIONAL_SEQUENCE_LSTM", 16, 10
XS = floats(1, STEPS, 5)


def keras_cell(x, h, c, seed=0):
    i, f, g, o = tf.split(dense(x, 4 * UNITS, seed) + dense(h, 4 * UNITS, seed + 1), 4, 1)
    c = tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(g)
    return tf.sigmoid(o) * tf.tanh(c), c


def basic_cell(x, h, c):
    i, g, f, o = tf.split(dense(tf.concat([x, h], 1), 4 * UNITS), 4, 1)
    c = tf.tanh(g) * tf.sigmoid(i) + c * tf.sigmoid(f + 1)
    return tf.tanh(c) * tf.sigmoid(o), c


def gru_cell(x, h, c):
    update, reset = tf.split(tf.sigmoid(dense(x, 2 * UNITS) + dense(h, 2 * UNITS)), 2, 1)
    return update * h + (1 - update) * tf.tanh(dense(x, UNITS) + dense(reset * h, UNITS)), c


def looped(cell, xs, start=0.0, part=0, **keywords):
    state = tf.fill([xs.shape[0], UNITS], start)
    steps = tf.scan(lambda last, x: cell(x, *last), tf.transpose(xs, [1, 0, 2]), (state, state), **keywords)
    return tf.transpose(steps[part], [1, 0, 2])


def unrolled(cell, xs):
    h = c = tf.zeros([xs.shape[0], UNITS])
    for time, x in enumerate(tf.unstack(xs, axis=1)):
        h, c = cell(x, h, c, time)
    return h


FUSED = {
    "loop": (lambda xs: looped(keras_cell, xs), XS, 1),
    "one product, another order of gates": (lambda xs: looped(basic_cell, xs)[:, -1], XS, 1),
    "backwards, in a batch": (lambda xs: looped(keras_cell, xs, reverse=True), floats(3, STEPS, 5), 1),
    "stacked": (lambda xs: looped(keras_cell, looped(basic_cell, xs)), XS, 2),
    "written out": (lambda xs: unrolled(lambda x, h, c, _: keras_cell(x, h, c), xs), XS, 1),
}
OTHERS = {
    "a start that is not zero": lambda xs: looped(keras_cell, xs, start=0.5),
    "the cell is read": lambda xs: looped(keras_cell, xs, part=1),
    "weights that change": lambda xs: unrolled(lambda x, h, c, time: keras_cell(x, h, c, time // 9), xs),
    "the output is fed back": lambda xs: unrolled(lambda x, h, c, _: keras_cell(x * tf.cos(h[:, :5]), h, c), xs),
    "the state is clipped": lambda xs: looped(lambda x, h, c: keras_cell(x, h, tf.minimum(c, 0.2)), xs),
    "GRU": lambda xs: looped(gru_cell, xs),
}


@pytest.mark.parametrize("name", FUSED)
@pytest.mark.parametrize(("kind", "least"), [("FLOAT", 100), ("INT8", 28), ("INT16", 35)])
def test_an_lstm_is_one_operator_that_starts_from_zero(name, kind, least):
    function, xs, count = FUSED[name]
    case = Case(function, xs)
    conversion = case.convert(device="MICRO") if kind == "FLOAT" else quantized(case, kind)
    assert builtins(conversion)[LSTM] == count and builtins(conversion).total() <= 5 + 3 * count
    assert decibels(case, conversion) > least
    if kind != "INT16":
        assert decibels(case, conversion, "xnnpack") > least


@pytest.mark.parametrize("name", OTHERS)
def test_other_cells_stay_as_they_are(name):
    case = Case(OTHERS[name], XS)
    for conversion, least in ((case.convert(device="MICRO"), 100), (quantized(case), 22)):
        assert not {LSTM, "DEQUANTIZE"} & builtins(conversion).keys()
        assert decibels(case, conversion) > least


def test_a_cell_that_counts_far_does_not_saturate():
    def counter(x, h, c):
        i, f, g, o = tf.split((dense(x, 4 * UNITS) + dense(h, 4 * UNITS, 1)), 4, 1)
        c = tf.sigmoid(f + 5) * c + tf.sigmoid(i + 3) * tf.tanh(g)
        return tf.sigmoid(o) * tf.tanh(c), c

    case = Case(lambda xs: looped(counter, xs), floats(1, 40, 5))
    conversion = quantized(case)
    assert LSTM in builtins(conversion) and decibels(case, conversion) > 20


def test_unrolled_steps_share_their_biases():
    def network(xs):
        weights, bias = tf.constant(floats(5 + UNITS, UNITS) / 5), tf.constant(floats(UNITS))
        return unrolled(lambda x, h, c, _: (tf.nn.relu(tf.concat([x, h], 1) @ weights + bias), c), xs)

    case = Case(network, XS)
    layers = [each for each in quantized(case).file.operators() if each.code == "FULLY_CONNECTED"]
    assert len(layers) == STEPS and len({layer.inputs[2] for layer in layers}) <= 2  # the first step has no state


def test_the_npu_multiplies_the_inputs_of_all_steps_at_once():
    case = Case(lambda xs: looped(keras_cell, xs), XS)
    conversion = quantized(case, device="ETHOS_U")
    assert builtins(conversion)["FULLY_CONNECTED"] == STEPS and conversion.file.fallbacks() == []
    assert decibels(case, conversion) > 25
