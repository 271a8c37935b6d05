import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

import runtimes
import toco_py
from oracle import Case, check, floats
from toco_py.targets.tflite.file import writer
from toco_py.third_party import tflite_schema


def network(x):
    return tf.matmul(tf.tanh(tf.matmul(x, floats(7, 1001)) + floats(1001)), floats(1001, 9)) * floats(9)


CASE = Case(network, floats(2, 7), shapes=[[None, 7]])


def buffers(data):
    model = schema.Model.GetRootAs(data)
    return [model.Buffers(at).DataAsNumpy() for at in range(model.BuffersLength()) if model.Buffers(at).DataLength()]


def test_buffers_are_aligned():
    data = CASE.convert().to_bytes()
    start = np.frombuffer(data, np.uint8).ctypes.data
    assert {(buffer.ctypes.data - start) % 16 for buffer in buffers(data)} == {0}


@pytest.mark.parametrize("size", [20, 300])
def test_equal_weights_are_stored_once(size):
    data = Case(lambda x: tf.tanh(x @ floats(size, size)) @ floats(size, size), floats(1, size)).convert().to_bytes()
    assert [buffer.size for buffer in buffers(data)].count(4 * size * size) == 1


def test_weights_that_differ_only_in_the_middle_stay_apart():
    other = floats(300, 300)
    other[150] += 1
    check(lambda x: (x @ floats(300, 300), x @ other), floats(1, 300))


def test_an_empty_constant_output_can_be_read():
    interpreter = Interpreter(model_content=Case(lambda x: x[:0], floats(2, 3)).convert().to_bytes())
    assert interpreter.get_signature_runner()(in0=floats(2, 3))["out0"].shape == (0, 3)


def test_another_process_writes_the_same_bytes(tmp_path):
    (tmp_path / "graph.pb").write_bytes(CASE.data)
    command = [sys.executable, "-m", "toco_py", "--input_file", "graph.pb", "--output_file", "model.bin"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert (tmp_path / "model.bin").read_bytes() == CASE.convert().to_bytes()


def test_open_sizes_are_in_the_shape_signature():
    tensor = schema.ModelT.InitFromPackedBuf(CASE.convert().to_bytes()).subgraphs[0].tensors[0]
    assert (list(tensor.shape), list(tensor.shapeSignature)) == ([1, 7], [-1, 7])


def test_tensor_names_are_unique():
    case = Case(lambda x: tf.nn.softplus(x[::2] @ floats(3, 3))[:, 1:], floats(4, 3))
    names = [tensor.name for tensor in schema.ModelT.InitFromPackedBuf(case.convert().to_bytes()).subgraphs[0].tensors]
    assert len(set(names)) == len(names) > 8


def test_names_and_order_are_the_users():
    case = Case(lambda x, y: (x - y, x - y, y), floats(2), floats(2, seed=1))
    inputs, outputs = ["in1:0", "in0"], ["out2", "out1", "out0:0"]
    model = schema.ModelT.InitFromPackedBuf(
        toco_py.convert(case.data, input_arrays=inputs, output_arrays=outputs).to_bytes()
    )
    graph, signature = model.subgraphs[0], model.signatureDefs[0]
    assert [graph.tensors[at].name.decode() for at in [*graph.inputs, *graph.outputs]] == inputs + outputs
    assert [entry.name.decode() for entry in signature.inputs + signature.outputs] == inputs + outputs


def test_weights_past_the_flatbuffer_limit_are_addressed_by_offset(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "MAX_INLINE_BYTES", 1000)
    CASE.convert().save(tmp_path / "model.bin")
    assert b"buffer_location" in (tmp_path / "model.bin").read_bytes()
    [[got]] = runtimes.run("xnnpack", tmp_path / "model.bin", [CASE.inputs])
    np.testing.assert_allclose(got, CASE.expected(CASE.inputs)[0], rtol=1e-4)


def test_our_schema_table_agrees_with_litert():
    for enum in ("BuiltinOperator", "TensorType", "BuiltinOptions"):
        assert getattr(tflite_schema, enum).items() <= vars(getattr(schema, enum)).items()
