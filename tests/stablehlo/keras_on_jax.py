"""Run by test_routes.py: Keras takes its backend once, when it is imported."""

import sys

import keras
import numpy as np
from keras import layers

import runtimes
import toco_py

folder = sys.argv[1]
keras.utils.set_random_seed(0)
image, tokens = keras.Input((8, 8, 3), name="image"), keras.Input((None,), dtype="int32", name="tokens")
features = layers.ReLU()(layers.BatchNormalization()(layers.SeparableConv2D(4, 3, padding="same")(image)))
features = layers.Dropout(0.5)(layers.GlobalAveragePooling2D()(layers.MaxPooling2D()(features)))
words = layers.GRU(4)(layers.Embedding(10, 4, mask_zero=True)(tokens))
model = keras.Model([image, tokens], {"scores": layers.Dense(3, "softmax")(features + words), "features": features})

conversion = toco_py.convert(model)
conversion.save(f"{folder}/model.tflite")
feed = {"image": np.random.default_rng(0).random((2, 8, 8, 3), np.float32), "tokens": np.int32([[3, 9, 0], [1, 2, 4]])}
(got,) = runtimes.run("xnnpack", f"{folder}/model.tflite", [feed], "serving_default")
for name, want in model([feed["image"], feed["tokens"]]).items():
    np.testing.assert_allclose(got[name], want, atol=1e-5)
