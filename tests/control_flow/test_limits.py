import numpy as np
import pytest
import tensorflow as tf

import toco_py
from control_flow_forms import case_in
from oracle import assert_close, floats, run


def call_tree(depth, fan_out, last="Neg"):
    """Each function calls the next `fan_out` times in a row."""
    graph = tf.compat.v1.GraphDef()
    graph.node.add(name="x", op="Placeholder", attr={"dtype": {"type": 1}, "shape": {"shape": {"dim": [{"size": 2}]}}})
    graph.node.add(name="y", op="f0", input=["x"])
    for level in range(depth):
        signature = {
            "name": f"f{level}",
            "input_arg": [{"name": "a", "type": 1}],
            "output_arg": [{"name": "y", "type": 1}],
        }
        function, value = graph.library.function.add(signature=signature), "a"
        for index in range(fan_out):
            function.node_def.add(name=f"n{index}", op=f"f{level + 1}" if level + 1 < depth else last, input=[value])
            value = f"n{index}:y:0"
        function.ret["y"] = value
    return graph.SerializeToString()


def convert(data):
    return toco_py.convert(data, input_arrays=["x"], output_arrays=["y"])


def test_calls_nest_100_deep():
    assert_close(run(convert(call_tree(100, 1)), "plain", [[floats(2)]])[0][0], -floats(2))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (call_tree(101, 1), "nest more than 100 deep"),
        (call_tree(3000, 1), "nest more than 100 deep"),
        (call_tree(60, 2), "more than 1000000 nodes when inlined"),
        (call_tree(3, 1, last="f0"), "'f0' is recursive"),
    ],
    ids=["just too deep", "deep", "exponential", "recursive"],
)
def test_calls_past_the_limits_are_refused(data, message):
    with pytest.raises(toco_py.ConversionError, match=message):
        convert(data)


def nested(kind, depth):
    def function(x, n, depth=depth):
        if not depth:
            return tf.sin(x)
        if kind == "cond":
            return tf.cond(n < depth, lambda: function(x, n, depth - 1), lambda: x)
        if kind == "once":
            return tf.while_loop(lambda i, _: i < 1, lambda i, y: (i + 1, function(y, n, depth - 1)), [0, x])[1]
        return tf.while_loop(lambda i, _: i <= n, lambda i, y: (i + 1, function(y, n, depth - 1)), [0, x])[1]

    return case_in("v1", function, floats(2), np.int32(0))


@pytest.mark.parametrize("kind", ["cond", "loop", "once"])
def test_control_flow_nests_30_deep(kind):
    nested(kind, 30).check()


@pytest.mark.parametrize("kind", ["cond", "loop"])
def test_deeper_control_flow_is_refused(kind):
    with pytest.raises(toco_py.ConversionError, match="nest more than 32 deep"):
        nested(kind, 33).convert()


def test_a_wrong_number_of_inputs_is_named():
    graph = tf.compat.v1.GraphDef.FromString(call_tree(0, 0))
    graph.node[1].op = "AddV2"
    with pytest.raises(toco_py.ConversionError, match=r"'y' \(AddV2\): the number of its inputs is 1, but must be 2"):
        convert(graph.SerializeToString())
