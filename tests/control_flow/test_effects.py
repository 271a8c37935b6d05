import numpy as np
import pytest
import tensorflow as tf

import toco_py
from control_flow_forms import FORMS, case_in
from oracle import floats

raw = tf.raw_ops


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    prefix = str(tmp_path_factory.mktemp("effects") / "model")
    raw.SaveV2(prefix=prefix, tensor_names=["v"], shape_and_slices=[""], tensors=[floats(2, seed=9)])
    return prefix


def variable(value):
    """A handle, and the operation that sets it."""
    handle = raw.VarHandleOp(dtype=tf.float32, shape=[2], shared_name="v", name="v")
    return handle, raw.AssignVariableOp(resource=handle, value=value)


def read(handle, *after):
    with tf.control_dependencies(after):
        return raw.ReadVariableOp(resource=handle, dtype=tf.float32)


def add(handle, value, *after):
    with tf.control_dependencies(after):
        return raw.AssignAddVariableOp(resource=handle, value=value)


def test_control_edges_order_reads_and_writes(checkpoint):
    def function(x):
        handle, first = variable(x)
        before = read(handle, tf.group(first))
        return read(handle, add(handle, x * 2, tf.group(before))), before

    case_in("v1", function, floats(2)).check([floats(2, seed=1)], checkpoint=checkpoint)


@pytest.mark.parametrize("form", FORMS)
def test_only_the_branch_taken_has_its_effect(form, checkpoint):
    def function(x, p):
        handle, first = variable(x)

        def adding(value):
            with tf.control_dependencies([add(handle, value)]):
                return tf.identity(x)

        with tf.control_dependencies([first]):
            y = tf.cond(p, lambda: adding(x * 2), lambda: adding(-x * 5))
        return read(handle, y)

    case_in(form, function, floats(2), True).check([floats(2), False], checkpoint=checkpoint)


@pytest.mark.parametrize("form", FORMS)
def test_a_loop_runs_for_its_effects_alone(form, checkpoint):
    def function(x, n):
        handle, first = variable(x)

        def body(i):
            with tf.control_dependencies([add(handle, x, i)]):
                return [i + 1]

        with tf.control_dependencies([first]):
            done = tf.while_loop(lambda i: i < n, body, [0])
        return read(handle, *tf.nest.flatten(done))

    case_in(form, function, floats(2), np.int32(3)).check([floats(2), np.int32(0)], checkpoint=checkpoint)


def test_a_call_runs_its_control_outputs(checkpoint):
    def function(x):
        handle, first = variable(x)

        @tf.function
        def twice(value):
            add(handle, value)
            add(handle, read(handle))
            return value

        with tf.control_dependencies([first]):
            return read(handle, twice(x * 3))

    case_in("v2", function, floats(2)).check(checkpoint=checkpoint)


def test_a_write_that_cannot_be_converted_is_not_skipped(checkpoint):
    def function(x):
        handle, first = variable(x)
        return read(handle, add(handle, tf.py_function(lambda value: value, [x], x.dtype), first))

    with pytest.raises(toco_py.ConversionError, match="EagerPyFunc"):
        case_in("v1", function, floats(2)).convert(checkpoint=checkpoint)


def test_an_assertion_beside_an_effect_still_goes(checkpoint):
    def function(x):
        handle, first = variable(x)
        holds = tf.reshape(tf.py_function(lambda _: True, [x], tf.bool), [])
        return read(handle, first, tf.Assert(holds, [x]))

    case_in("v1", function, floats(2)).check(checkpoint=checkpoint)


def test_an_effect_behind_a_switch_without_a_merge_is_refused(checkpoint):
    def function(x, p):
        handle, first = variable(x)
        sometimes = add(handle, raw.Switch(data=x, pred=p)[1], first)
        with tf.control_dependencies([sometimes]):
            return read(handle, raw.Merge(inputs=[x])[0])

    with pytest.raises(toco_py.ConversionError, match="a Switch that no Merge ends"):
        case_in("v1", function, floats(2), True).convert(checkpoint=checkpoint)
