"""Scripts that were written for TensorFlow's TFLiteConverter and tflite_convert."""

import json

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from ai_edge_litert import schema_py_generated as schema
from tensorflow.lite.python.convert_phase import ConverterError

import runtimes
import sample_models
import toco_py
from oracle import Case, assert_close, floats, ints
from toco_py import TFLiteConverter
from toco_py.frontend.tensorflow.tf_export import keras_files

IMAGES = sample_models.images(2)
DEFAULT = {tf.lite.Optimize.DEFAULT}


def signatures(data):
    """For each key, its inputs and its outputs in the file's order, as pairs of a name and a tensor's name."""
    model, found = schema.ModelT.InitFromPackedBuf(data), {}
    for signature in model.signatureDefs:
        graph = model.subgraphs[signature.subgraphIndex]
        names = {port.tensorIndex: port.name.decode() for port in signature.inputs + signature.outputs}
        sides = graph.inputs, graph.outputs
        found[signature.signatureKey.decode()] = [
            [(names[at], graph.tensors[at].name.decode()) for at in side] for side in sides
        ]
    return found


def names(data):
    return [[name for name, _ in side] for side in signatures(data)["serving_default"]]


def results(tmp_path, data, *feed):
    (tmp_path / "model.tflite").write_bytes(data)
    return runtimes.run("xnnpack", tmp_path / "model.tflite", [list(feed)])[0]


def converted(types=(), ops=None, **attributes):
    converter = TFLiteConverter.from_frozen_graph(sample_models.frozen(), ["image"], ["scores"])
    converter.target_spec = tf.lite.TargetSpec(ops, types)
    for name, value in attributes.items():
        setattr(converter, name, value)
    return converter.convert()


def direct(**keywords):
    return toco_py.convert(sample_models.frozen(), **keywords).to_bytes()


def dataset():
    return ([image[None]] for image in IMAGES)


def two_by_two(package):
    zeta, alpha = package.Input([3], name="zeta"), package.Input([3], name="alpha")
    return package.Model([zeta, alpha], [package.layers.Dense(2, name="z")(zeta), package.layers.ReLU(name="a")(alpha)])


def test_a_keras_export_is_written_once_in_its_own_order(toco, folder):
    model = two_by_two(keras)
    model.export("export", verbose=False)
    converter = TFLiteConverter.from_saved_model("export")
    found = signatures(converter.convert())
    assert list(found) == ["serving_default"]
    inputs, outputs = found["serving_default"]
    assert inputs == [("zeta", "serving_default_zeta:0"), ("alpha", "serving_default_alpha:0")]
    assert [name for name, _ in outputs] == ["output_0", "output_1"]
    converter.optimizations = DEFAULT
    converter.representative_dataset = lambda: ([floats(9, 3)[[at]] / 100, floats(9, 3)[[at]] * 100] for at in range(9))
    feed = [floats(9, 3)[:1] / 100, floats(9, 3)[:1] * 100]
    for got, want in zip(results(folder, converter.convert(), *feed), model(feed), strict=True):
        assert np.abs(got - want).max() <= 0.1 * np.abs(want).max()
    assert toco(files="--saved_model_dir export --output_file model.tflite").status == 0
    assert list(signatures((folder / "model.tflite").read_bytes())) == ["serving_default"]
    assert names(TFLiteConverter.from_keras_model(model).convert()) == [["zeta", "alpha"], ["output_0", "output_1"]]


def test_a_keras_2_saved_model_keeps_its_order(tmp_path):
    two_by_two(tf_keras).save(tmp_path)
    assert names(TFLiteConverter.from_saved_model(tmp_path).convert()) == [["zeta", "alpha"], ["z", "a"]]


@pytest.mark.parametrize(
    ("flags", "keys"),
    [
        ("--saved_model_dir export", ["serving_default", "serve"]),
        ("--saved_model_dir export --saved_model_signature_key serve", ["serve"]),
        ("--saved_model_dir export --enable_v1_converter", ["serving_default"]),
        ("--input_file export", ["serving_default"]),
    ],
)
def test_saved_model_dir_writes_every_signature(toco, folder, flags, keys):
    first, second = (tf.function(f, [tf.TensorSpec([2])], autograph=False) for f in (lambda x: x + 1, lambda x: -x))
    tf.saved_model.save(tf.Module(), "export", {"serve": first, "serving_default": second})
    assert toco(files=f"{flags} --output_file model.tflite").status == 0
    assert list(signatures((folder / "model.tflite").read_bytes())) == keys


def test_the_settings_of_tutorials():
    on = {"optimizations": DEFAULT, "representative_dataset": dataset}
    halves = direct(quantize_to_float16=True)
    assert converted([tf.float16], **on, _experimental_disable_per_channel=True) == halves
    assert converted(experimental_new_dynamic_range_quantizer=False, _experimental_use_buffer_offset=True) == direct()
    with pytest.warns(UserWarning, match="stored as dense tensors") as caught:
        assert converted(optimizations=[tf.lite.Optimize.EXPERIMENTAL_SPARSITY]) == direct()
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match="representative_dataset does nothing without optimizations"):
        assert converted(representative_dataset=dataset) == direct()
    data = converted(**on, _experimental_disable_per_channel_quantization_for_dense_layers=True)
    tensors = schema.ModelT.InitFromPackedBuf(data).subgraphs[0].tensors
    scales = {tuple(x.shape): len(x.quantization.scale) for x in tensors if x.quantization}
    assert (scales[10, 16], scales[16, 3, 3, 16]) == (1, 16)


def test_every_option_is_an_attribute():
    options = {"device": "MICRO", "arena_limit": 10**6}
    assert converted(**options) == direct(**options) != direct()
    options = {"weight_bits": 4, "weight_block_size": 0}
    assert converted(optimizations=DEFAULT, **options) == direct(post_training_quantize=True, **options)
    assert b"cat\ndog" in converted(task="CLASSIFIER", labels=["cat", "dog", *"abcdefgh"])
    assert TFLiteConverter("graph.pb").device == "CPU"


@pytest.mark.parametrize(
    ("attributes", "says"),
    [
        ({"inference_input_type": tf.int8}, "inference_input_type must be tf.float32"),
        ({"optimizations": DEFAULT, "inference_output_type": tf.uint8}, "inference_output_type must be tf.float32"),
        ({"optimizations": DEFAULT, "ops": [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]}, "needs a representative_dataset"),
        ({"optimizations": DEFAULT, "min_snr": 3}, "min_snr is measured on the samples of representative_dataset"),
        ({"optimizations": ["FAST"]}, "^optimizations takes DEFAULT"),
        ({"unfold_batchmatmul": True}, "unfold_batchmatmul = True is not supported"),
    ],
)
def test_a_wrong_setting_is_a_value_error_that_names_it(attributes, says):
    with pytest.raises(ValueError, match=says) as error:
        converted(**attributes)
    assert isinstance(error.value, toco_py.UsageError)
    assert "--" not in str(error.value)


def test_other_errors_have_tensorflows_types(tmp_path):
    with pytest.raises(ConverterError, match="or pass allow_custom_ops") as error:
        TFLiteConverter(Case(lambda x: tf.strings.lower(tf.as_string(x), name="low"), ints(2)).data).convert()
    assert "low" in error.value.nodes
    with pytest.raises(OSError, match="missing"):
        TFLiteConverter.from_saved_model(tmp_path / "missing")
    sample_models.save(tmp_path)
    with pytest.raises(ValueError, match="no signature 'other'"):
        TFLiteConverter.from_saved_model(tmp_path, ["other"])


def test_direct_constructors():
    module = sample_models.Network()
    function = module.serve.get_concrete_function()
    (inputs, _), (bare, _) = (
        signatures(TFLiteConverter([function], x).convert())["serving_default"] for x in (module, None)
    )
    assert (inputs, bare) == ([("image", "serving_default_image:0")], [("image", "image")])
    graph = tf.compat.v1.GraphDef.FromString(sample_models.frozen())
    converter = TFLiteConverter(graph, None, None, [("image", [1, 32, 32, 3])], ["scores"])
    assert converter.convert() == direct(input_shapes=[[1, 32, 32, 3]])


@pytest.mark.parametrize("package", [keras, tf_keras])
def test_subclassed_models(tmp_path, package):
    class Model(package.Model):
        def __init__(self):
            super().__init__()
            self.dense, self.dropout = package.layers.Dense(2), package.layers.Dropout(0.5)

        def call(self, inputs, training=False):
            return self.dropout(self.dense(inputs[0]), training=training) + inputs[1]

    model, feed = Model(), [floats(4, 3), floats(4, 2)]
    with pytest.raises(ValueError, match="Call it on a sample first"):
        TFLiteConverter.from_keras_model(model).convert()
    expected = model(list(map(tf.constant, feed))).numpy()
    assert_close(results(tmp_path, TFLiteConverter.from_keras_model(model).convert(), *feed)[0], expected)


@pytest.mark.parametrize("has_keras2", [True, False])
def test_keras_2_files_with_custom_objects(tmp_path, uninstall, has_keras2):
    def halving(package):
        return type("Halved", (package.layers.Layer,), {"call": lambda self, x: x / 2})

    layers = tf_keras.layers
    stack = [layers.DepthwiseConv2D(3, activation="hard_sigmoid"), layers.BatchNormalization()]
    stack += [layers.SeparableConv2D(2, 3), halving(tf_keras)(), layers.Reshape([4, 2]), layers.GRU(2)]
    model = tf_keras.Sequential([tf_keras.Input([6, 6, 3]), *stack])
    model.save(tmp_path / "model.h5")
    uninstall(*[] if has_keras2 else ["tf_keras"])
    own = {"Halved": halving(tf_keras if has_keras2 else keras)}
    converter = TFLiteConverter.from_keras_model_file(tmp_path / "model.h5", custom_objects=own)
    assert_close(results(tmp_path, converter.convert(), floats(1, 6, 6, 3))[0], model(floats(1, 6, 6, 3)).numpy())


def test_a_keras_2_file_may_wrap_only_functions_that_compute(tmp_path):
    x = tf_keras.Input([3])
    tf_keras.Model(x, tf.nn.relu6(x[:, 1:] + 3) / 6).save(path := tmp_path / "model.h5")
    data = toco_py.convert(path).to_bytes()
    assert_close(results(tmp_path, data, floats(2, 3))[0], np.clip(floats(2, 3)[:, 1:] + 3, 0, 6) / 6)
    with h5py.File(path) as file:
        config = json.loads(file.attrs["model_config"].replace('"nn.relu6"', '"io.write_file"'))
    with pytest.raises(ValueError, match=r"would call tf\.io\.write_file"):
        keras_files.check_config(config)


def test_a_dataset_that_gives_other_samples_on_each_call():
    sizes = iter(0.1 ** np.arange(99))
    data = Case(lambda x: x * 3 + x, floats(1, 8)).data
    result = toco_py.convert(data, inference_type="INT8", calibration_data=lambda: [floats(1, 8) * next(sizes)])
    assert min(result.snr_db.values()) > 30
