import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers
from google.protobuf import text_format

import toco_py
from oracle import Case, assert_close, floats, op_names, run
from toco_py.frontend.tensorflow.converter_map import converter_map

INPUT = """node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
    attr { key: "shape" value { shape { dim { size: 2 } dim { size: 3 } } } } }"""


def graph(*nodes):
    text = INPUT + "".join(f"node {{ {node} }}" for node in nodes)
    return text_format.Parse(text, tf.compat.v1.GraphDef()).SerializeToString()


def operators(conversion):
    """Each operator of the file's main subgraph: its name, its custom options and its output tensors."""
    model = schema.ModelT.InitFromPackedBuf(conversion.to_bytes(), 0)
    builtins = {number: name for name, number in vars(schema.BuiltinOperator).items()}
    main, found = model.subgraphs[0], []
    for operator in main.operators:
        code = model.operatorCodes[operator.opcodeIndex]
        name = code.customCode.decode() if code.customCode else builtins[code.builtinCode]
        options = None if operator.customOptions is None else bytes(operator.customOptions)
        found.append((name, options, [main.tensors[index] for index in operator.outputs]))
    return found


ACME = """name: "y" op: "Acme" input: "x"
    attr { key: "count" value { i: -3 } }  attr { key: "gain" value { f: 0.5 } }  attr { key: "on" value { b: true } }
    attr { key: "mode" value { s: "fast" } }  attr { key: "sizes" value { list { i: [1, 2] } } }
    attr { key: "window" value { shape { dim { size: 4 } } } }
    attr { key: "_output_types" value { list { type: [DT_INT32, DT_FLOAT] } } }
    attr { key: "_output_shapes" value {
        list { shape { dim { size: 7 } } shape { dim { size: -1 } dim { size: 2 } } } } }"""


def test_an_unknown_operator_is_refused_without_the_flag():
    with pytest.raises(toco_py.ConversionError, match=r"Acme \(node 'y'\).*--allow_custom_ops"):
        toco_py.convert(graph(ACME), output_arrays=["y"])


def test_a_custom_operator_keeps_its_attributes_types_and_shapes():
    name, options, outputs = operators(toco_py.convert(graph(ACME), output_arrays=["y", "y:1"], allow_custom_ops=True))[
        0
    ]
    assert name == "Acme"
    assert flexbuffers.Loads(options) == {
        "count": -3,
        "gain": 0.5,
        "on": True,
        "mode": "fast",
        "sizes": [1, 2],
        "window": [4],
    }
    assert [y.type for y in outputs] == [schema.TensorType.INT32, schema.TensorType.FLOAT32]
    assert (list(outputs[0].shape), list(outputs[1].shapeSignature)) == ([7], [-1, 2])


def test_readers_tell_the_number_of_outputs():
    data = graph('name: "a" op: "Acme" input: "x"', 'name: "y" op: "Relu" input: "a:2"')
    found = operators(toco_py.convert(data, output_arrays=["y"], allow_custom_ops=True))
    assert [(name, len(outputs)) for name, _, outputs in found[:2]] == [("Acme", 3), ("RELU", 1)]


@pytest.fixture
def spectrogram_unknown(monkeypatch):
    """The stock runtime has this custom operator, whose result has rank 3 for data of rank 2."""
    monkeypatch.delitem(converter_map(), "AudioSpectrogram", raising=False)
    return lambda x: tf.raw_ops.AudioSpectrogram(input=x, window_size=8, stride=4, magnitude_squared=True)


def test_an_unknown_rank_does_not_matter_to_outputs_arithmetic_and_reshape(spectrogram_unknown):
    def function(x):
        y = spectrogram_unknown(x)
        return y, tf.tanh(y * 0.1), tf.nn.softmax(tf.reshape(y, [-1, 5]))

    Case(function, floats(20, 2)).check(on=["xnnpack", "plain"], allow_custom_ops=True)


def test_a_wrongly_assumed_rank_fails_instead_of_giving_wrong_results(spectrogram_unknown):
    result = Case(lambda x: tf.reduce_sum(spectrogram_unknown(x), -1), floats(20, 2)).convert(allow_custom_ops=True)
    with pytest.raises(RuntimeError, match="RESHAPE"):
        run(result, "plain", [[floats(20, 2)]])


@pytest.mark.parametrize("reader", [tf.rank, lambda y: tf.size(tf.shape(y))])
@pytest.mark.parametrize("runtime", ["xnnpack", "plain"])
def test_an_assumed_rank_is_checked_when_its_reader_folds_away(spectrogram_unknown, reader, runtime):
    def function(x):
        return reader(tf.compat.v1.placeholder_with_default(spectrogram_unknown(x), None))

    result = Case(function, floats(20, 2)).convert(allow_custom_ops=True)
    with pytest.raises(RuntimeError, match="RESHAPE"):
        run(result, runtime, [[floats(20, 2)]])


def test_flattening_a_supposed_vector_is_not_dropped():
    flat = 'name: "flat" op: "Const" attr { key: "value" value { tensor { %s } } }'
    data = graph(
        flat % "dtype: DT_INT32 tensor_shape { dim { size: 1 } } int_val: -1",
        'name: "vector" op: "Reshape" input: ["x", "flat"]',
        'name: "a" op: "Acme" input: "vector"',
        'name: "y" op: "Reshape" input: ["a", "flat"]',
    )
    found = operators(toco_py.convert(data, output_arrays=["y"], allow_custom_ops=True))
    assert found[-1][0] == "RESHAPE"


def test_recorded_shapes_give_the_rank(spectrogram_unknown):
    case = Case(lambda x: tf.reduce_sum(spectrogram_unknown(x), -1), floats(20, 2))
    case.data = case.graph.as_graph_def(add_shapes=True).SerializeToString()
    case.check(on=["plain"], allow_custom_ops=True)


def flex_nodes(conversion):
    nodes = []
    for name, options, _ in operators(conversion):
        if name.startswith("Flex"):
            op, node_def = flexbuffers.GetRoot(options).AsVector
            nodes.append(tf.compat.v1.NodeDef.FromString(bytes(node_def.AsStringBytes)))
            assert name == f"Flex{op.AsString}" == f"Flex{nodes[-1].op}"
    return nodes


def test_flex_keeps_the_node_and_its_readers_that_need_a_rank():
    case = Case(lambda x: tf.reduce_sum(tf.tanh(tf.abs(tf.linalg.eigvals(tf.sin(x)))), -1), floats(2, 3, 3))
    result = case.convert(enable_select_tf_ops=True)
    nodes = flex_nodes(result)
    assert [node.op for node in nodes] == ["Eig", "ComplexAbs", "Sum"]
    assert nodes[0].attr["compute_v"] == case.graph.get_operation_by_name("Eig").node_def.attr["compute_v"]
    assert {"Sin", "Tanh"} <= set(op_names(result))


def test_flex_takes_what_imports_but_has_no_kernel():
    case = Case(lambda x, y: tf.concat([x, y], 0), np.array([b"a"], object), np.array([b"b"], object))
    assert [node.op for node in flex_nodes(case.convert(enable_select_tf_ops=True))] == ["ConcatV2"]


def test_forcing_flex_leaves_no_builtin():
    case = Case(lambda x: tf.nn.softmax(tf.nn.relu(x @ floats(3, 4))), floats(2, 3))
    found = operators(case.convert(enable_select_tf_ops=True, force_select_tf_ops=True))
    assert [name for name, _, _ in found] == ["FlexMatMul", "FlexRelu", "FlexSoftmax"]
    assert list(found[-1][2][0].shape) == [2, 4]


def test_flex_does_not_take_operators_that_tensorflow_lacks():
    with pytest.raises(toco_py.ConversionError, match="Acme"):
        toco_py.convert(graph(ACME), output_arrays=["y"], enable_select_tf_ops=True)


def test_register_converter(monkeypatch):
    monkeypatch.setitem(converter_map(), "ScaledTanh", None)  # so that the registration is undone

    @toco_py.register_converter("ScaledTanh")
    def scaled_tanh(b, node, x):
        return b.tanh(x) * node.attr("scale", 1.0)

    data = graph('name: "y" op: "ScaledTanh" input: "x" attr { key: "scale" value { f: 3 } }')
    assert_close(run(toco_py.convert(data), "plain", [[floats(2, 3)]])[0][0], 3 * np.tanh(floats(2, 3)))
