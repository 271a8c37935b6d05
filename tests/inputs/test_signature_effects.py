"""A signature that is called for an effect never becomes one that does nothing."""

import pytest
import tensorflow as tf

import toco_py
from inputs.exporting import save_v1, v1
from oracle import floats
from toco_py import ConversionError

WEIGHTS = tf.Variable(floats(3))
EFFECTS = {
    "Save": lambda path: tf.raw_ops.Save(filename=path, tensor_names=["w"], data=[WEIGHTS.read_value()]),
    "SaveV2": lambda path: tf.raw_ops.SaveV2(
        prefix=path, tensor_names=["w"], shape_and_slices=[""], tensors=[WEIGHTS + 0]
    ),
    "Restore": lambda path: WEIGHTS.assign(tf.raw_ops.Restore(file_pattern=path, tensor_name="w", dt=tf.float32)),
    "WriteFile": lambda path: tf.cond(path != "", lambda: tf.io.write_file(path, "text"), tf.no_op),
    "PrintV2": lambda path: tf.print(path),
    "EagerPyFunc": lambda path: tf.py_function(print, [path], []),
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    def signature(effect):
        def function(path):
            done = effect(path)
            with tf.control_dependencies([done] if effect is EFFECTS["SaveV2"] else []):  # it is not run by itself
                return {"path": tf.identity(path)}

        return tf.function(function).get_concrete_function(tf.TensorSpec([], tf.string))

    def infer(x):
        tf.print(x)
        return x * WEIGHTS

    module, folder = tf.Module(), tmp_path_factory.mktemp("saved")
    module.weights = WEIGHTS
    signatures = {key: signature(effect) for key, effect in EFFECTS.items()}
    signatures["infer"] = tf.function(infer).get_concrete_function(tf.TensorSpec([3]))
    signatures["reset"] = tf.function(lambda: (WEIGHTS.assign(tf.zeros(3)), {})[1]).get_concrete_function()
    tf.saved_model.save(module, str(folder), signatures)
    return folder


@pytest.mark.parametrize("key", EFFECTS)
def test_the_signature_and_its_effect_are_named(saved, key):
    with pytest.raises(ConversionError, match=rf"\b{key}(\)| \(node).*--saved_model_signature_key") as error:
        toco_py.convert(saved, saved_model_signature_key=["infer", key])
    assert f"signature {key!r}" in str(error.value)


def test_a_signature_without_outputs(saved):
    with pytest.raises(ConversionError, match="'reset' has no outputs"):
        toco_py.convert(saved, saved_model_signature_key="reset")


def test_printing_beside_a_computation_is_dropped(saved):
    assert len(toco_py.convert(saved, saved_model_signature_key="infer").model[0].graph.operators) == 1


@pytest.mark.parametrize("key", ["Save", "SaveV2", "WriteFile"])
def test_flex_operators_keep_the_effect(saved, key):
    result = toco_py.convert(saved, saved_model_signature_key=[key, "Restore"], enable_select_tf_ops=True)
    assert f"Flex{key}".encode() in result.to_bytes()


def test_a_saver_of_version_1(tmp_path):
    def build():
        saver = v1.train.Saver([v1.get_variable("w", [3])]).as_saver_def()
        tensor = v1.get_default_graph().get_tensor_by_name
        return {"path": tensor(saver.filename_tensor_name)}, {"saved": tensor(saver.save_tensor_name)}

    with pytest.raises(ConversionError, match=r"SaveV2.*files"):
        toco_py.convert(save_v1(tmp_path / "saved", build))
