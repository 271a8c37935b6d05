import gc
import json
import os
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema

import runtimes
import sample_models
import toco_py
from oracle import assert_close, floats, run
from toco_py.frontend.tensorflow.tf_export.keras_files import check_config

IMAGES = sample_models.images(2)


def results(conversion, *feed):
    return run(conversion, "xnnpack", [list(feed)])[0]


def test_paths_bytes_and_graphs_give_one_file_silently(folder, capfd):
    data = sample_models.frozen()
    models = ["graph.pb", folder / "graph.pb", data, bytearray(data), tf.compat.v1.GraphDef.FromString(data)]
    assert len({toco_py.convert(model).to_bytes() for model in models}) == 1
    assert capfd.readouterr() == ("", "")


def test_threads_give_the_same_bytes_and_restore_the_collector():
    def convert(batch):
        return toco_py.convert(sample_models.frozen(), input_shapes=[[batch, 32, 32, 3]]).to_bytes()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(convert, [1, 2, 3] * 2)) == [convert(batch) for batch in [1, 2, 3]] * 2
    assert gc.isenabled()


def test_mistakes(folder):
    for keywords, says in [
        ({"input_shape": [[1]]}, "Did you mean 'input_shapes'"),
        ({"input_shapes": [1, 32, 32, 3]}, "a list of sizes for each input"),
        ({"layout": "NCHW"}, "applies to OpenVINO"),
    ]:
        with pytest.raises(toco_py.UsageError, match=says):
            toco_py.convert("graph.pb", **keywords)
    with pytest.raises(toco_py.UsageError, match="type int"):
        toco_py.convert(7)
    with pytest.raises(toco_py.UsageError, match="overwrite the input"):
        toco_py.convert("graph.pb").save("graph.pb")
    with pytest.raises(toco_py.UsageError, match="output_format='OPENVINO'"):
        toco_py.convert("graph.pb").save("model.xml")


def test_a_keyword_with_no_effect_warns_the_caller(folder):
    with pytest.warns(UserWarning, match="mean_values: no effect") as caught:
        assert toco_py.convert("graph.pb", mean_values=128).to_bytes() == toco_py.convert("graph.pb").to_bytes()
    assert caught[0].filename == __file__


def test_kernels_need_no_import_of_their_own():
    script = "import toco_py; print(toco_py.kernels.where(__import__('numpy').array([False, True])))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[[1]]\n"


def test_a_function_keeps_the_order_of_arguments_and_results():
    weight = tf.Variable(floats(3))
    function = tf.function(lambda z, a, power: (z * weight, a**power), autograph=False)
    conversion = toco_py.convert(function.get_concrete_function(tf.TensorSpec([3]), tf.TensorSpec([2]), 2))
    assert conversion.model[0].input_names == ["z", "a"]
    product, square = results(conversion, floats(3), floats(2))
    assert_close(product, floats(3) ** 2)
    assert_close(square, floats(2) ** 2)
    with pytest.raises(toco_py.UsageError, match="input_signature"):
        toco_py.convert(function)


def test_a_module_and_its_export_go_together():
    module = sample_models.Network()
    conversion = toco_py.convert(module)
    assert_close(results(conversion, IMAGES)[0], module.serve(IMAGES)["scores"].numpy())
    with pytest.raises(toco_py.ConversionError, match=r"^Network has no node"):
        toco_py.convert(module, output_arrays=["missing"])
    export = conversion.source.folder
    del conversion
    gc.collect()
    assert not os.path.exists(export)


def test_keras_models_and_files(tmp_path):
    model = sample_models.keras_model()
    model.save(tmp_path / "model.h5")
    for given in (model, tmp_path / "model.h5"):
        conversion = toco_py.convert(given)
        assert (conversion.model[0].input_names, conversion.model[0].output_names) == (["image"], ["scores"])
        assert_close(results(conversion, IMAGES)[0], model(IMAGES).numpy())


def test_a_keras_file_with_code_is_refused(tmp_path):
    model = tf.keras.Sequential([tf.keras.Input([2]), tf.keras.layers.Lambda(lambda x: x + 1)])
    model.save(tmp_path / "model.keras")
    with pytest.raises(toco_py.ConversionError, match="Lambda layer, whose code would run"):
        toco_py.convert(tmp_path / "model.keras")
    with zipfile.ZipFile(tmp_path / "model.keras") as archive:
        layers = json.loads(archive.read("config.json"))["config"]["layers"]
    check_config(layers[:1])
    for entry in ({"module": "keras.utils", "class_name": "function"}, {"module": "mine"}, {"vocabulary": "words.txt"}):
        with pytest.raises(ValueError, match=r"module|read the file"):
            check_config([{"config": entry}])


def test_tflite_converter_quantises_as_tensorflows_does(folder):
    def convert(**attributes):
        converter = toco_py.TFLiteConverter.from_frozen_graph("graph.pb", ["image"], ["scores"])
        converter.target_spec.supported_types = attributes.pop("types", [])
        converter.target_spec.supported_ops = attributes.pop("ops", [tf.lite.OpsSet.TFLITE_BUILTINS])
        for name, value in attributes.items():
            setattr(converter, name, value)
        return converter.convert()

    def direct(**keywords):
        return toco_py.convert("graph.pb", **keywords).to_bytes()

    on = {"optimizations": [tf.lite.Optimize.DEFAULT]}
    data = on | {"representative_dataset": lambda: ([tf.constant(image[None])] for image in IMAGES)}
    int8 = {"inference_type": "INT8", "calibration_data": IMAGES}
    assert convert(_experimental_lower_tensor_list_ops=False, experimental_new_converter=True) == direct()
    assert convert(**on) == direct(post_training_quantize=True) != direct()
    assert convert(**on, types=[tf.float16]) == direct(quantize_to_float16=True)
    assert convert(**data) == direct(**int8, inference_input_type="FLOAT", inference_output_type="FLOAT")
    ends = {"inference_input_type": tf.int8, "inference_output_type": np.int8}
    assert convert(**data, **ends, ops=[toco_py.OpsSet.TFLITE_BUILTINS_INT8]) == direct(**int8)
    old = convert(inference_type=tf.uint8, quantized_input_stats={"image": (128, 64)}, default_ranges_stats=(-6, 6))
    ranges = {"default_ranges_min": -6, "default_ranges_max": 6}
    assert old == direct(inference_type="UINT8", mean_values=[128], std_values=[64], **ranges)
    with pytest.raises(AttributeError, match="Did you mean 'optimizations'"):
        convert(optimisations=[])


def test_tflite_converter_constructors(tmp_path):
    module, lite = sample_models.Network(), toco_py.TFLiteConverter
    sample_models.save(tmp_path)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        image = tf.compat.v1.placeholder(tf.float32, IMAGES.shape, "image")
        scores = sample_models.network(image, *map(tf.Variable, sample_models.WEIGHTS))
        session.run(tf.compat.v1.global_variables_initializer())
        from_session = lite.from_session(session, [image], [scores])
    functions = lite.from_concrete_functions([module.serve.get_concrete_function()], module)
    for converter in (lite.from_saved_model(tmp_path), functions, from_session):
        assert converter.get_input_arrays() == ["image"]
        (tmp_path / "model.tflite").write_bytes(converter.convert())
        assert_close(
            runtimes.run("xnnpack", tmp_path / "model.tflite", [[IMAGES]])[0][0], module.serve(IMAGES)["scores"].numpy()
        )


def test_tflite_converter_takes_every_signature_and_trained_ranges(tmp_path):
    def trained(x):
        grid = tf.quantization.fake_quant_with_min_max_args
        return {"y": grid(grid(x) @ floats(4, 4), -20, 20)}

    function = tf.function(trained, [tf.TensorSpec([1, 4])], autograph=False)
    tf.saved_model.save(tf.Module(), str(tmp_path), {"a": function, "serving_default": function})
    converter = toco_py.TFLiteConverter.from_saved_model(tmp_path)
    converter.optimizations = [toco_py.Optimize.DEFAULT]
    ends = {"inference_input_type": "FLOAT", "inference_output_type": "FLOAT"}
    direct = toco_py.convert(
        tmp_path, saved_model_signature_key=["serving_default", "a"], inference_type="INT8", **ends
    )
    ours, theirs = (schema.ModelT.InitFromPackedBuf(data) for data in (converter.convert(), direct.to_bytes()))
    assert [[x.type for x in each.tensors] for each in ours.subgraphs] == [
        [x.type for x in each.tensors] for each in theirs.subgraphs
    ]
