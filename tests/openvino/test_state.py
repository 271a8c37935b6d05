"""Variables that a model assigns, over consecutive calls."""

import numpy as np
import pytest
import tensorflow as tf

import toco_py
from oracle import assert_close, floats, run


def check_calls(folder, initial, step, x, shape=None):
    """`step(variable, x)` gives the outputs, and assigns the variable."""
    module = tf.Module()
    module.state = tf.Variable(initial, shape=shape)
    module.call = tf.function(lambda x: {f"y{at}": y for at, y in enumerate(tf.nest.flatten(step(module.state, x)))})
    tf.saved_model.save(module, str(folder), module.call.get_concrete_function(tf.constant(x)))
    conversion = toco_py.convert(folder, output_format="OPENVINO")
    for got in run(conversion, "openvino", [[x]] * 3):
        want = module.call(x)
        for name, value in zip(conversion.model[0].output_names, got, strict=True):
            assert_close(value, want[name].numpy())


USES = {
    "right operand": lambda w, x: x @ w,
    "left operand": lambda w, x: w @ x,
    "transposed": lambda w, x: tf.matmul(x, w, transpose_b=True),
    "computed from": lambda w, x: tf.nn.relu(x[None] @ tf.tanh(w * 2) + w[0]),
    "both operands": lambda w, x: w @ (w + 1) + x,
    "gathered": lambda w, x: tf.gather(w, tf.argmax(x)) @ tf.gather(w, [1, 0, 3, 2]),
    "a filter": lambda w, x: tf.nn.conv2d(x[None, None], w[None, None], 1, "SAME") + w[0],
    "a wide filter": lambda w, x: tf.nn.conv2d(x[None, ..., None], tf.reshape(w, [2, 2, 1, 4]), 1, "SAME"),
    "a depthwise filter": lambda w, x: tf.nn.depthwise_conv2d(x[None, None], w[None, ..., None], [1] * 4, "SAME"),
    "a transposed filter": lambda w, x: tf.nn.conv2d_transpose(x[None, None], w[None, None], [1, 2, 8, 4], 2),
    "a scale and a bias": lambda w, x: (x @ floats(4, 4, seed=3)) * w[0] + w[1],
    "in a branch": lambda w, x: tf.cond(x[0, 0] < 9, lambda: x @ w, lambda: x),
    "in a loop": lambda w, x: tf.while_loop(lambda i, y: i < 2 + 0 * x[0, 0], lambda i, y: [i + 1, y @ w], [0.0, x])[1],
}


@pytest.mark.parametrize("name", USES)
def test_assigned_weights_are_read_on_every_call(name, tmp_path):
    def step(weights, x):
        y = USES[name](weights.read_value(), x)
        weights.assign_sub(0.3 * x)
        return y

    check_calls(tmp_path, floats(4, 4, seed=1), step, floats(4, 4))


@pytest.mark.parametrize("is_output", [False, True])
@pytest.mark.parametrize("dtype", ["int64", "int32", "uint32", "uint64", "int16", "uint8", "float16"])
def test_a_state_keeps_its_type_and_digits(dtype, is_output, tmp_path):
    def step(state, x):
        before = state.read_value()
        after = state.assign(tf.cast(tf.cast(before, tf.int32) + x, dtype))
        return [before, after] if is_output else [tf.cast(before, tf.float32), tf.cast(before, tf.int32) % 1000]

    large = 123456789 if np.dtype(dtype).itemsize >= 4 else 101
    check_calls(tmp_path, np.array([large, 7], dtype), step, np.int32([1, 2]))


STEPS = {
    "an input is assigned": lambda state, x: [x @ state, state.assign(x)],
    "a constant is assigned": lambda state, x: [x * state, state.assign(tf.ones([4, 4]))],
    "a window slides": lambda state, x: [state[0], state.assign(tf.concat([state[1:], x[:1]], 0))],
    "the state is cast": lambda state, x: [tf.cast(state, tf.int32), state * x, state.assign_add(x)],
}


@pytest.mark.parametrize("name", STEPS)
def test_a_state_has_memory_of_its_own(name, tmp_path):
    check_calls(tmp_path, floats(4, 4, seed=1) * 3, STEPS[name], floats(4, 4))


@pytest.mark.parametrize("rows", [floats(2, 4), np.int64([[123456789]])])
def test_a_state_may_grow(rows, tmp_path):
    shape = [None, rows.shape[1]]
    check_calls(tmp_path, rows[:0], lambda state, x: state.assign(tf.concat([state, x], 0)), rows, shape)


def test_a_string_state_is_refused(tmp_path):
    with pytest.raises(toco_py.ConversionError, match="OpenVINO cannot run: ReadVariable"):
        check_calls(tmp_path, ["a"], lambda state, x: [state.read_value(), state.assign(x)], ["b"])


def test_a_bool_state(tmp_path):
    def step(state, x):
        before = state.read_value()
        return before, tf.cast(before, tf.float32), state.assign(before ^ x)

    check_calls(tmp_path, [True, False], step, np.array([True, True]))


@pytest.mark.parametrize("place", ["branch", "loop"])
def test_a_state_may_grow_inside(place, tmp_path):
    def step(state, x):
        def grow():
            state.assign(tf.concat([state, x], 0))

        if place == "branch":
            tf.cond(x[0] > 0, grow, lambda: None)
        else:
            tf.while_loop(lambda i: i < x[1], lambda i: [grow(), i + 1][1:], [0.0])
        return tf.shape(state), state * 2, tf.reduce_mean(state)

    check_calls(tmp_path, np.float32([5, 6, 7]), step, np.float32([1, 2]), shape=[None])
