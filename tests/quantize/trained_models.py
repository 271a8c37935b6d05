"""Trains small networks with tensorflow-model-optimization, and saves them in the folder that is named.

It is a program of its own because that package switches TensorFlow to Keras 2 for the whole process.
"""

import sys
from pathlib import Path

import numpy as np
import tensorflow_model_optimization as tfmot
import tf_keras as keras
from tensorflow_model_optimization.python.core.quantization.keras.experimental import default_n_bit

import tensorflow as tf  # isort: skip

layers, quantization = keras.layers, tfmot.quantization.keras
annotate, quantizers = quantization.quantize_annotate_layer, quantization.quantizers
IMAGES = np.random.default_rng(0).standard_normal((16, 8, 8, 4)).astype(np.float32)


class WeightsOnly(quantization.QuantizeConfig):
    def __init__(self, bits=8):
        self.bits = bits

    def get_weights_and_quantizers(self, layer):
        return [(layer.kernel, quantizers.LastValueQuantizer(self.bits, False, symmetric=True, narrow_range=True))]

    def set_quantize_weights(self, layer, quantize_weights):
        (layer.kernel,) = quantize_weights

    def get_activations_and_quantizers(self, layer):
        return []

    def set_quantize_activations(self, layer, quantize_activations):
        pass

    def get_output_quantizers(self, layer):
        return []

    def get_config(self):
        return {"bits": self.bits}


def sequence(*steps):
    return keras.Sequential([keras.Input(IMAGES.shape[1:]), *steps])


def conv(kind=layers.Conv2D, **options):
    return kind(32, 3, 2, "same", activation="relu", bias_initializer="random_normal", **options)


def classifier():
    normalized = [layers.DepthwiseConv2D(3, use_bias=False), layers.BatchNormalization(momentum=0), layers.ReLU(6)]
    return sequence(conv(), *normalized, layers.Flatten(), layers.Dense(32))


def four_bits():
    scheme = default_n_bit.default_n_bit_quantize_scheme.DefaultNBitQuantizeScheme(num_bits_weight=4)
    return quantization.quantize_apply(quantization.quantize_annotate_model(classifier()), scheme)


def partly(first=lambda layer: layer, second=lambda layer: layer):
    steps = [conv(), first(conv()), layers.Flatten(), layers.Dense(64, "tanh"), second(layers.Dense(32))]
    with quantization.quantize_scope({"WeightsOnly": WeightsOnly}):
        return quantization.quantize_apply(sequence(*steps))


MODELS = {
    "whole": lambda: quantization.quantize_model(classifier()),
    "four_bits": four_bits,
    "transposed": lambda: quantization.quantize_model(sequence(conv(), conv(layers.Conv2DTranspose))),
    "partly": lambda: partly(first=annotate),
    "weights_only": lambda: partly(lambda x: annotate(x, WeightsOnly()), lambda x: annotate(x, WeightsOnly(4))),
}

if __name__ == "__main__":
    for name, make in MODELS.items():
        keras.utils.set_random_seed(0)
        model, folder = make(), Path(sys.argv[1], name)
        model(IMAGES, training=True)  # sets the ranges
        module = tf.Module()
        module.weights = list(model.variables)
        serve = tf.function(lambda x, model=model: {"y": model(x)}, [tf.TensorSpec([None, *IMAGES.shape[1:]])])
        tf.saved_model.save(module, folder, serve)
        np.savez(folder.with_suffix(".npz"), x=IMAGES, y=model(IMAGES))
