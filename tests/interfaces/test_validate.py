import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format

import sample_models
import toco_py
from oracle import Case, floats, ints
from toco_py.frontend.tensorflow.converter_map import converter_map
from toco_py.ir.constants import Constant
from toco_py.ir.model import Array
from toco_py.ops.activations import Softmax, Tanh
from toco_py.ops.reductions import ArgMax, ArgMin
from toco_py.passes.rewriter import Rules, rewrite
from toco_py.passes.simplify import simplify
from toco_py.targets.tflite.builtin import Builtin
from toco_py.targets.tflite.emit.registry import emits
from toco_py.validate.graph_pruning import GraphPruner, UnsafeGraph
from toco_py.validate.metrics import in_same_order

INT8 = {"inference_type": "INT8", "calibration_data": sample_models.images()}


def failure(conversion, *arguments):
    with pytest.raises(toco_py.ValidationError) as caught:
        conversion.validate(*arguments)
    found = caught.value.validation.divergence
    assert caught.value.nodes == (found.node,)
    return found.node, found.operator, found.stage


def plant_in_converter(monkeypatch):
    monkeypatch.setitem(converter_map(), "Tanh", lambda b, node, x: b.emit(Tanh(), x * 1.05))


def plant_rewrite(monkeypatch, kind, rule):
    rules = Rules()
    rules(kind)(rule)
    monkeypatch.setattr("toco_py.stages.simplify", lambda model: rewrite(simplify(model), rules))


def plant_in_writer(monkeypatch, kind, emit):
    toco_py.convert(sample_models.frozen())  # loads the kernels
    monkeypatch.setitem(emits.functions, kind, emit)


def test_a_fault_in_a_converter_exits_with_3_and_keeps_the_output(toco, folder, monkeypatch):
    plant_in_converter(monkeypatch)
    (folder / "model.tflite").write_bytes(b"earlier")
    status, _, err = toco("--validate --report report.html")
    assert status == 3
    assert "the file in LiteRT against TensorFlow" in err
    assert "'tanh2' (Tanh, shape [1, 8, 8, 16])" in err
    assert (folder / "model.tflite").read_bytes() == b"earlier"
    assert "tanh2" in (folder / "report.html").read_text()


def test_a_fault_is_found_inside_a_saved_models_function(tmp_path, monkeypatch):
    sample_models.save(tmp_path)
    plant_in_converter(monkeypatch)
    assert failure(toco_py.convert(tmp_path)) == ("StatefulPartitionedCall/" * 2 + "tanh2", "Tanh", "import")


@pytest.mark.parametrize("options", [{}, {"output_format": "OPENVINO"}, INT8])
def test_a_fault_in_a_rewrite(monkeypatch, no_tensorflow, options):
    plant_rewrite(monkeypatch, Tanh, lambda b, op, x: x * 0.9)
    node, _, stage = failure(toco_py.convert(sample_models.frozen(), **options))
    assert (node, stage) == ("tanh2", "rewrite")


def test_a_fault_in_the_writer(monkeypatch, no_tensorflow):
    plant_in_writer(monkeypatch, Tanh, lambda w, op, x: Builtin("SIN", [x]))
    assert failure(toco_py.convert(sample_models.frozen())) == ("tanh2", "Tanh", "write")


def test_a_fault_in_the_writer_of_integer_operators(monkeypatch, no_tensorflow):
    def emit(w, op, x):
        return Builtin("SOFTMAX", [x], "SoftmaxOptions", beta=8.0 if x.quantization else 1.0)

    plant_in_writer(monkeypatch, Softmax, emit)
    assert failure(toco_py.convert(sample_models.frozen(), **INT8)) == ("scores", "Softmax", "write")


def test_a_file_that_does_not_load(monkeypatch, no_tensorflow):
    plant_in_writer(monkeypatch, Tanh, lambda w, op, x: Builtin("TANH", [x, x]))
    with pytest.raises(toco_py.ValidationError, match="does not run"):
        toco_py.convert(sample_models.frozen()).validate()


def test_a_file_that_needs_another_runtime_is_not_called_wrong(toco, uninstall):
    uninstall("ai_edge_litert")
    status, _, err = toco("--force_select_tf_ops --validation_data samples.npz")
    assert status == 1
    assert "cannot validate" in err


def test_a_wrong_choice_is_not_taken_for_a_tie(monkeypatch, no_tensorflow):
    plant_rewrite(monkeypatch, ArgMax, lambda b, op, x: b.emit(ArgMin(**op.attributes()), x))
    conversion = Case(lambda x: tf.argmax(x @ floats(4, 5), 1, name="best"), floats(3, 4)).convert()
    assert failure(conversion) == ("best", "ArgMax", "rewrite")


@pytest.mark.parametrize(
    ("hidden", "options", "subject"),
    [
        ([], {"output_format": "OPENVINO", "layout": "NCHW"}, "the file in OpenVINO"),
        ([], {"quantize_to_float16": True}, "the file in LiteRT"),
        (["ai_edge_litert"], {}, "the final model in toco-py's interpreter"),
    ],
)
def test_it_says_which_comparison_ran(uninstall, hidden, options, subject):
    uninstall("tensorflow", *hidden)
    validation = toco_py.convert(sample_models.frozen(), **options).validate()
    assert str(validation).startswith(f"Validation passed: {subject} against the imported graph")


def test_a_quantised_model_has_an_error_for_each_layer(no_tensorflow):
    validation = toco_py.convert(sample_models.frozen(), **INT8).validate()
    ratios = [layer.snr_db for layer in validation.layers]
    assert {"relu1", "tanh2", "features", "scores"} <= {layer.node for layer in validation.layers}
    assert ratios == sorted(ratios)
    assert 20 < validation.outputs[0].snr_db < 60


def test_ranges_that_drown_the_signal_fail(no_tensorflow):
    ranges = {"default_ranges_min": -900, "default_ranges_max": 900, "inference_input_type": "FLOAT"}
    conversion = toco_py.convert(sample_models.frozen(), output_arrays=["logits"], inference_type="INT8", **ranges)
    assert failure(conversion, sample_models.images())[2] == "quantize"


def test_generated_inputs_fit_the_model(uninstall):
    uninstall("tensorflow", "ai_edge_litert")

    def model(tokens, image):
        return tf.gather(floats(3, 2), tf.reshape(tokens, [-1])), tf.nn.max_pool2d(image, 100, 50, "VALID")

    case = Case(model, ints(1, 9), floats(1, 100, 100, 1), shapes=[[None, 40], [1, None, None, 1]])
    validation = case.convert().validate()
    assert (validation.samples, validation.origin) == (2, "generated")
    assert not any("shows little" in note for note in validation.notes)


def test_weak_checks_are_admitted(no_tensorflow):
    def model(x, keep):
        dropped = x * tf.floor(keep + tf.random.uniform([6]))
        return tf.where(x > 99), tf.nn.relu(x - 99), x + tf.random.uniform([6]), dropped

    text = str(Case(model, floats(6), np.float32(1)).convert().validate())
    for part in ("'out0': empty", "'out1': constant", "'out2': random", "out3: largest error"):
        assert part in text


def test_state_carries_over_between_samples_and_signatures(tmp_path):
    module = tf.Module()
    module.total = tf.Variable(floats(3))
    add = tf.function(lambda x: {"sum": module.total.assign_add(x) * 1.0}, [tf.TensorSpec([3])], autograph=False)
    scale = tf.function(lambda x: {"product": module.total * x}, [tf.TensorSpec([3])], autograph=False)
    tf.saved_model.save(module, str(tmp_path), {"add": add, "scale": scale})
    validation = toco_py.convert(tmp_path, saved_model_signature_key=["add", "scale"]).validate({"x": floats(4, 3)})
    assert (validation.reference, validation.samples) == ("TensorFlow", 8)
    assert [output.name for output in validation.outputs] == ["add/sum", "scale/product"]


@pytest.mark.parametrize(
    "effect",
    [
        lambda path: tf.io.write_file(path, "text"),
        lambda path: tf.raw_ops.PrintV2(input="text", output_stream=f"file://{path}"),
        lambda path: tf.raw_ops.RestoreV2(prefix=path, tensor_names=["a"], shape_and_slices=[""], dtypes=["float32"])[
            0
        ],
    ],
)
def test_tensorflow_is_given_no_graph_that_touches_files(tmp_path, effect):
    def model(x):
        with tf.control_dependencies([effect(str(tmp_path / "touched"))]):
            return -x

    surgery = GraphPruner(Case(model, floats(2)).data)
    with pytest.raises(UnsafeGraph):
        surgery.serialized(surgery.needed(["out0"], inline=False))


@pytest.mark.parametrize(
    ("effect", "reference"),
    [
        (
            """node { name: "effect" op: "DebugIdentity" input: "x" attr { key: "T" value { type: DT_FLOAT } }
                 attr { key: "tensor_name" value { s: "x:0" } }
                 attr { key: "debug_urls" value { list { s: "file://PATH" } } } }""",
            "TensorFlow",
        ),
        (
            """node { name: "effect" op: "If" input: ["path", "path", "path"]
                 attr { key: "Tcond" value { type: DT_STRING } }
                 attr { key: "Tin" value { list { type: [DT_STRING, DT_STRING] } } }
                 attr { key: "Tout" value { list {} } }
                 attr { key: "then_branch" value { func { name: "WriteFile" } } }
                 attr { key: "else_branch" value { func { name: "WriteFile" } } }
                 attr { key: "_lower_using_switch_merge" value { b: true } } }""",
            "calls 'WriteFile'",
        ),
        (
            """node { name: "effect" op: "Say" input: "path" attr { key: "to" value { s: "file://PATH" } } }
               library { function {
                 signature { name: "Say" input_arg { name: "text" type: DT_STRING } attr { name: "to" type: "string" } }
                 node_def { name: "say" op: "PrintV2" input: "text"
                   attr { key: "output_stream" value { placeholder: "to" } } } } }""",
            "from its caller",
        ),
        ('node { name: "effect" op: "PyFunc" }', "(PyFunc)"),
        ('node { name: "effect" op: "ReadFile" input: "path" }', "(ReadFile)"),
    ],
    ids=["debug_urls", "operator as branch", "attribute of a function", "PyFunc", "ReadFile"],
)
def test_validating_runs_no_hidden_effect(tmp_path, effect, reference):
    with tf.Graph().as_default() as graph:
        tf.constant(str(tmp_path / "touched"), name="path")
        tf.negative(tf.compat.v1.placeholder(tf.float32, [2], "x"), "y")
    definition = graph.as_graph_def()
    definition.node[-1].input.append("^effect")
    text_format.Merge(effect.replace("PATH", str(tmp_path / "touched")), definition)
    assert reference in str(toco_py.convert(definition, input_arrays=["x"], output_arrays=["y"]).validate())
    assert not (tmp_path / "touched").exists()


def test_a_tie_that_rounding_decides_is_noted(monkeypatch, no_tensorflow):
    tilt = np.float32([1, 1 + 3e-7])
    plant_in_writer(
        monkeypatch,
        ArgMax,
        lambda w, op, x: Builtin("ARG_MAX", [tilted(w, x), w.ints(1)], "ArgMaxOptions", output_type=4),
    )

    def tilted(w, x):
        return w.add(Builtin("MUL", [x, Array(x.dtype, (2,), Constant(tilt))], "MulOptions"), Array(*x.type))

    twins = np.abs(floats(4, 1)).repeat(2, 1)
    validation = Case(lambda x: tf.argmax(x @ twins, 1, name="best"), floats(9, 4)).convert().validate()
    assert any("node 'best' meets a near tie" in note for note in validation.notes)


def test_detections_are_matched_as_a_set():
    want = [floats(1, 5, 4), floats(1, 5), np.float32([5])]
    order = [3, 0, 4, 1, 2]
    np.testing.assert_equal(in_same_order([want[0][:, order], want[1][:, order], want[2]], want), want)


def test_a_fault_is_found_inside_a_loop(monkeypatch):
    def model(x):
        return tf.while_loop(lambda i, x: i < 3, lambda i, x: (i + 1, tf.tanh(x * 2, name="inner") + 1), (0, x))[1]

    plant_in_converter(monkeypatch)
    node, operator, stage = failure(Case(model, floats(4)).convert())
    assert (node.rpartition("/")[2], operator, stage) == ("inner", "Tanh", "import")
