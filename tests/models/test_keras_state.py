"""Keras 3 models whose calls depend on the calls before them."""

import keras
import pytest
import tensorflow as tf

import toco_py
from oracle import assert_close, floats, run

layers = keras.layers
MODELS = {
    "stateful LSTM": lambda: [keras.Input(batch_shape=(2, 5, 3)), layers.LSTM(4, stateful=True)],
    "seed generator": lambda: [keras.Input((5, 3)), layers.Reshape((5, 3, 1)), layers.RandomCrop(3, 2, seed=1)],
}


@pytest.mark.parametrize("name", MODELS)
def test_calls_continue_as_in_tensorflow(name, tmp_path):
    keras.utils.set_random_seed(0)
    model = keras.Sequential(MODELS[name]())
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", lambda x: model(x, training=True), [tf.TensorSpec(model.input_shape)])
    archive.write_out(str(tmp_path), verbose=False)
    loaded, feeds = tf.saved_model.load(tmp_path), [[floats(2, 5, 3)]] * 3
    expected = [loaded.serve(*feed).numpy() for feed in feeds]
    assert (expected[0] != expected[1]).any()
    for runtime, form in (("xnnpack", "TFLITE"), ("plain", "TFLITE"), ("openvino", "OPENVINO")):
        for (got,), want in zip(run(toco_py.convert(tmp_path, output_format=form), runtime, feeds), expected):
            assert_close(got, want, label=runtime)
