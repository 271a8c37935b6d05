"""The interpreter can run a final model, as calibration and validation need."""

import importlib
import pkgutil

import numpy as np
import pytest
import tensorflow as tf

import toco_py
from oracle import Case, assert_close, floats, op_names, run
from toco_py.interpreter import Interpreter
from toco_py.ir.op import Op


def concrete(kind):
    return [leaf for child in kind.__subclasses__() for leaf in concrete(child)] or [kind]


def test_every_op_can_be_evaluated():
    for module in pkgutil.walk_packages(toco_py.__path__, "toco_py."):
        if module.name.split(".")[1] in ("frontend", "ops", "passes", "quantize", "targets"):
            importlib.import_module(module.name)
    lacking = {kind.__name__ for kind in concrete(Op) if not hasattr(kind, "evaluate")}
    assert lacking == {"If", "While", "ReadVariable", "AssignVariable"}  # the interpreter's own


@pytest.mark.parametrize("name", ["prod", "max", "min"])
def test_scattered_rows(name):
    reduce = getattr(tf.math, f"unsorted_segment_{name}")
    case = Case(lambda x, ids: reduce(x, ids, 3), floats(5, 2), np.int32([2, 0, 2, -1, 1]))
    result = case.convert(output_format="OPENVINO")
    assert "ScatterRows" in op_names(result)
    assert_close(Interpreter().run(result.model[0].graph, case.inputs)[0], case.expected(case.inputs)[0])


def test_svdf_keeps_its_memory():
    graph = tf.compat.v1.GraphDef.FromString(
        Case(
            lambda x: [tf.constant(floats(4, 3), name="features"), tf.constant(floats(4, 5), name="times")],
            floats(2, 3),
        ).data
    )
    graph.node.add(name="y", op="Svdf", input=["in0", "features", "times"]).attr["Rank"].i = 2
    result, interpreter = toco_py.convert(graph.SerializeToString(), output_arrays="y"), Interpreter()
    assert "RememberingSvdf" in op_names(result)
    feeds = [[floats(2, 3, seed=seed)] for seed in range(3)]
    for feed, (expected,) in zip(feeds, run(result, "plain", feeds)):
        assert_close(interpreter.run(result.model[0].graph, feed)[0], expected)
