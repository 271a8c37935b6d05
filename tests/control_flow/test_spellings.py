"""Rare and old spellings of operators, most of which TensorFlow no longer writes."""

import numpy as np
import pytest
import tensorflow as tf

from control_flow_forms import case_in, edited
from oracle import Case, check, floats, op_names

raw = tf.raw_ops


def respelt(case, names):
    def rename(graph):
        assert set(names) <= {node.op for node in graph.node}
        for node in graph.node:
            node.op = names.get(node.op, node.op)

    return edited(case, rename)


@pytest.mark.parametrize(
    "op",
    [
        "GuaranteeConst",
        "DeepCopy",
        "Print",
        "RefIdentity",
        "Snapshot",
        "PreventGradient",
        "CheckNumerics",
        "CheckNumericsV2",
    ],
)
def test_operators_that_pass_their_input_through(op):
    case = Case(lambda x: tf.identity_n([raw.StopGradient(input=x) + 1, -x]), floats(2))
    case.check(on=["interpreter"])
    respelt(case, {"StopGradient": op, "Const": "HostConst"}).check(on=["plain"])


def test_other_names_of_if_case_and_while():
    def function(x, n):
        y = tf.cond(n > 0, lambda: tf.function(tf.sin)(x), lambda: x)
        y = tf.switch_case(n, [lambda: y + 1, lambda: y * 2])
        return tf.function(tf.cos)(tf.while_loop(lambda i, _: i <= n, lambda i, z: (i + 1, z * y), [0, y])[1])

    names = {"StatelessIf": "_If", "StatelessCase": "Case", "StatelessWhile": "_While"}
    respelt(Case(function, floats(2), np.int32(1)), names).check([floats(2), np.int32(0)])


def test_optionals():
    def function(x):
        full = raw.OptionalFromValue(components=[x * 2])
        flags = [raw.OptionalHasValue(optional=optional) for optional in (full, raw.OptionalNone())]
        return flags, raw.OptionalGetValue(optional=full, output_types=[tf.float32], output_shapes=[[2]])

    check(function, floats(2))


@pytest.mark.parametrize("version", ["", "V2"])
def test_older_tensor_arrays(version):
    def function(x):
        items = tf.TensorArray(tf.float32, 3, clear_after_read=False).scatter([2, 0], x[:2]).write(1, x[3])
        pieces = tf.TensorArray(tf.float32, 2, infer_shape=False).split(x, [1, 3])
        return (
            items.read(2),
            items.gather([1, 0]),
            pieces.concat(),
            raw.TensorArraySizeV3(handle=items.handle, flow_in=items.flow),
        )

    verbs = ["", "Write", "Read", "Scatter", "Gather", "Concat", "Split", "Size"]
    names = {f"TensorArray{verb}V3": f"TensorArray{verb}{version}" for verb in verbs}
    respelt(case_in("v1", function, floats(4, 2)), names).check()


def test_the_first_tensor_arrays_pack_and_unpack():
    def drop_indices(graph):
        for node in graph.node:
            if node.op in ("TensorArrayPack", "TensorArrayUnpack"):
                del node.input[1]

    case = case_in("v1", lambda x: tf.TensorArray(tf.float32, 4).unstack(x * 2).stack(), floats(4, 2))
    names = {"TensorArrayScatterV3": "TensorArrayUnpack", "TensorArrayGatherV3": "TensorArrayPack"}
    edited(respelt(case, names), drop_indices).check()


def test_the_first_tensor_list_scatter_and_concat():
    def function(x):
        items = raw.TensorListScatter(tensor=x, indices=[1, 0], element_shape=[3, 2])
        shape = raw.TensorListElementShape(input_handle=items, shape_type=tf.int64)
        return shape, list(raw.TensorListConcat(input_handle=items, element_dtype=tf.float32, element_shape=[3, 2]))

    check(function, floats(2, 3, 2))


@pytest.mark.parametrize("version", ["", "V2", "V3"])
def test_control_dependencies_without_an_effect_go(version):
    def function(x):
        items = tf.TensorArray(tf.float32, 1)
        others = [tf.no_op(), raw.ControlTrigger(), raw.Assert(condition=True, data=[x]), raw.PrintV2(input="")]
        with tf.control_dependencies([*others, items.close()]):
            return tf.abs(x)

    case = respelt(case_in("v1", function, floats(2)), {"TensorArrayCloseV3": f"TensorArrayClose{version}"})
    assert op_names(case.check()) == ["Abs"]


@pytest.mark.parametrize("op", ["PlaceholderV2", "LegacyFedInput"])
def test_other_names_of_placeholder(op):
    respelt(Case(tf.abs, floats(2)), {"Placeholder": op}).check()
