"""The ways in which a JAX model arrives, and the tools that then work on it."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf
from jax.experimental import jax2tf

import runtimes
import toco_py
from jax_oracle import export, graph_of, serialized
from oracle import assert_close, floats, op_names, run
from toco_py.cli import main
from toco_py.validate.graph_pruning import GraphPruner, UnsafeGraph

HIDDEN, HEAD, X = floats(16, 512) / 4, floats(512, 4) / 20, floats(3, 16)


def network(hidden, x):
    with jax.named_scope("hidden"):
        x = jax.nn.relu(x @ hidden)
    with jax.named_scope("head"):
        return x @ HEAD


@pytest.fixture(scope="module")
def saved_model(tmp_path_factory):
    """One matrix is a variable, and the other a constant of the module."""
    root, folder = tf.Module(), str(tmp_path_factory.mktemp("jax"))
    root.hidden = tf.Variable(HIDDEN)
    converted = jax2tf.convert(network, polymorphic_shapes=[None, "b, _"], with_gradient=False)
    serve = tf.function(lambda x: {"y": converted(root.hidden, x)}, autograph=False)
    tf.saved_model.save(root, folder, serve.get_concrete_function(tf.TensorSpec([None, 16], name="x")))
    return folder


def test_saved_model_validates_against_tensorflow(saved_model):
    conversion = toco_py.convert(saved_model)
    assert_close(run(conversion, "xnnpack", [[X]])[0][0], network(HIDDEN, X))
    assert conversion.validate().reference == "TensorFlow"


def test_statistics_that_are_written_back_stay_constants(tmp_path):
    root = tf.Module()
    root.hidden = tf.Variable(HIDDEN.astype("float16"))

    @tf.function(input_signature=[tf.TensorSpec(X.shape)], autograph=False)
    def serve(x):
        y, hidden = jax2tf.convert(lambda hidden, x: (x @ hidden, hidden), with_gradient=False)(root.hidden, x)
        root.hidden.assign(hidden)
        return y

    tf.saved_model.save(root, str(tmp_path), serve)
    assert op_names(toco_py.convert(tmp_path)) == ["Dense"]


def test_converting_imports_no_framework(saved_model):
    code = "import sys, toco_py; toco_py.convert(sys.argv[1]).to_bytes(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, saved_model], text=True).split()
    assert {"jax", "jaxlib", "tensorflow"}.isdisjoint(modules)


def test_layer_errors_name_the_scopes(saved_model):
    conversion = toco_py.convert(saved_model, inference_type="INT8", calibration_data=floats(64, 16))
    assert any("/hidden/" in str(layer) for layer in conversion.report["layer_errors"])


def test_inspect_lists_the_operations(saved_model, capsys):
    assert main(["--input_file", saved_model, "--inspect"]) == 0
    printed = capsys.readouterr().out
    assert "dot_general 2" in printed and "This command converts it" in printed


def test_weights_in_the_module_stay_in_the_file(tmp_path):
    path = tmp_path / "graph.pb"
    exported = export(lambda x: x @ HIDDEN, X)
    path.write_bytes(graph_of(exported, exported.mlir_module_serialized))
    (dense,) = toco_py.convert(path).simplified[0].graph.operators
    assert dense.inputs[1].constant.files


def test_keys_name_the_inputs_and_outputs(tmp_path):
    feed = {"left": X, "right": X[::-1], "unused": X}
    toco_py.convert(export(lambda given: {"gap": given["left"] - given["right"]}, feed)).save(tmp_path / "model.tflite")
    assert_close(runtimes.run("xnnpack", tmp_path / "model.tflite", [feed], "serving_default")[0]["gap"], X - X[::-1])


def test_bfloat16_validates_to_its_own_precision():
    exported = export(lambda x: jnp.tanh(x.astype("bfloat16") @ HIDDEN.astype("bfloat16")).astype("float32"), X)
    validation = toco_py.convert(exported).validate()
    assert (validation.reference, validation.tolerance) == ("TensorFlow", 0.05)


def test_rounding_that_is_asked_for_is_kept():
    conversion = toco_py.convert(export(lambda x: x.astype("float16").astype("float32"), X))
    np.testing.assert_array_equal(run(conversion, "xnnpack", [[X]])[0][0], X.astype("float16").astype("float32"))


def test_tensorflow_is_given_no_unknown_custom_call():
    text = """func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
        stablehlo.custom_call @anything() {has_side_effect = true} : () -> ()
        return %x : tensor<3xf32> }"""
    pruner = GraphPruner(graph_of(export(jnp.sin, floats(3)), serialized(text)))
    with pytest.raises(UnsafeGraph, match="cannot be checked"):
        pruner.serialized(pruner.nodes)


def test_keras_on_the_jax_backend(tmp_path):
    script = Path(__file__).with_name("keras_on_jax.py")
    paths = os.pathsep.join([str(script.parents[1]), *sys.path])
    environment = os.environ | {"KERAS_BACKEND": "jax", "JAX_PLATFORMS": "cpu", "PYTHONPATH": paths}
    done = subprocess.run([sys.executable, script, tmp_path], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
