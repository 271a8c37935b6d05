"""A write outside a list fails, and a loop that cannot make one pays nothing."""

import numpy as np
import pytest
import tensorflow as tf

from control_flow_forms import FORMS, case_in
from oracle import EVERYWHERE, floats, run
from toco_py import ConversionError

X = floats(4)


def filled(x, trips, size, place=lambda i: i, first=0):
    def body(i, items):
        return i + 1, items.write(place(i), x * tf.cast(i + 1, tf.float32))

    items = tf.TensorArray(tf.float32, size, element_shape=x.shape)
    return tf.while_loop(lambda i, _: i < trips, body, [first, items])[1].stack()


def empty(size):
    return tf.TensorArray(tf.float32, size, element_shape=[4])


PROGRAMS = {  # a function of x and n, a good n, and bad ones
    "loop": (lambda x, n: filled(x, n, 3), 3, [4]),
    "long loop": (lambda x, n: filled(x, n, 200), 200, [201]),
    "scalars": (lambda x, n: filled(x[0], n, 3), 3, [4]),
    "one row": (lambda x, n: filled(x, n, 1), 1, [2]),
    "open size": (lambda x, n: filled(x, 3, n), 3, [2, 0]),
    "one past": (lambda x, n: filled(x, n, n, lambda i: i + 1), 0, [2]),
    "early start": (lambda x, n: filled(x, 3, 3, first=n), 0, [-1]),
    "no loop": (lambda x, n: empty(3).write(n, x).stack(), 2, [3, -1]),
    "constant index": (lambda x, n: empty(n).write(2, x).stack(), 3, [2]),
}


def assert_fails(case, *inputs):
    with pytest.raises(tf.errors.OpError):
        case.expected(inputs)
    for runtime in EVERYWHERE:
        result = case.convert(output_format="OPENVINO" if runtime == "openvino" else "TFLITE")
        with pytest.raises((RuntimeError, ConversionError), match=r"fails|failed"):
            run(result, runtime, [inputs])


@pytest.mark.parametrize("form", FORMS[:2])
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_write_outside_the_list_fails(form, name):
    function, good, bad = PROGRAMS[name]
    case = case_in(form, function, X, np.int32(good))
    case.check(on=EVERYWHERE)
    for n in bad:
        assert_fails(case, X, np.int32(n))


@pytest.mark.parametrize(
    "function",
    [lambda x, n: empty(3).scatter([0, n], [x, -x]).stack(), lambda x, n: empty(4 - n).unstack([x, -x]).stack()],
)
def test_a_scatter_outside_a_tensor_array_fails(function):
    case = case_in("v1", function, X, np.int32(1))
    case.check(on=EVERYWHERE)
    assert_fails(case, X, np.int32(3))


@tf.function
def with_break(x, n):
    items = empty(n)
    for i in tf.range(n):
        if x[i, 0] > 1:
            break
        items = items.write(i, x[i])
    return items.stack()


PROVEN = {
    "map": lambda x, n: tf.map_fn(tf.sin, x),
    "nested maps": lambda x, n: tf.map_fn(lambda row: tf.map_fn(tf.sin, row), x),
    "scan": lambda x, n: tf.scan(tf.add, x, x[0]),
    "reverse scan": lambda x, n: tf.scan(tf.add, x, x[0], reverse=True),
    "fed size": lambda x, n: filled(x[0], n, n),
    "lesser bound": lambda x, n: filled(x[0], tf.minimum(n, 5), 5),
    "shifted": lambda x, n: filled(x[0], n - 1, n, lambda i: i + 1),
    "break": with_break,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", PROVEN)
def test_an_index_that_is_proven_has_no_check(form, name):
    result = case_in(form, PROVEN[name], floats(5, 4), np.int32(3), shapes=[[None, 4], []]).check()
    assert "CheckIndex" not in [type(operator.op).__name__ for operator in result.imported[0].graph.walk()]
    operators = [operator for operator in result.model[0].graph.walk() if type(operator.op).__name__ == "Gather"]
    assert not any(each.inputs[0].splat == 0 for each in operators)  # a check gathers from [0]
