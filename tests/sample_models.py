"""The small convolutional network that the documentation's examples and the interface tests convert."""

import functools

import numpy as np
import tensorflow as tf

from oracle import floats

SPEC = tf.TensorSpec([None, 32, 32, 3], tf.float32, "image")
WEIGHTS = [floats(3, 3, 3, 16) / 5, floats(3, 3, 16, 16) / 12, floats(16, 10) / 2]


def network(image, first, second, dense):
    x = tf.nn.relu(tf.nn.conv2d(image, first, 2, "SAME", name="conv1") * (1 + floats(16) / 4), name="relu1")
    x = tf.nn.tanh(tf.nn.conv2d(x, second, 2, "SAME", name="conv2"), name="tanh2")
    features = tf.reduce_mean(x, [1, 2], name="features")
    return tf.nn.softmax(tf.matmul(features, dense, name="logits"), name="scores")


@functools.cache
def frozen():
    with tf.Graph().as_default() as graph:
        network(tf.compat.v1.placeholder(SPEC.dtype, SPEC.shape, SPEC.name), *WEIGHTS)
    return graph.as_graph_def().SerializeToString()


class Network(tf.Module):
    def __init__(self):
        self.kernels = [tf.Variable(weights) for weights in WEIGHTS]

    @tf.function(input_signature=[SPEC], autograph=False)
    def serve(self, image):
        return {"scores": network(image, *self.kernels)}


def save(folder):
    module = Network()
    tf.saved_model.save(module, str(folder), module.serve)


def keras_model():
    layers = tf.keras.layers
    image = tf.keras.Input((32, 32, 3), name="image")
    x = layers.BatchNormalization()(layers.Conv2D(4, 3, activation="relu")(image))
    x = layers.Dropout(0.5)(layers.GlobalAveragePooling2D()(x))
    return tf.keras.Model(image, layers.Dense(10, activation="softmax", name="scores")(x))


def images(count=8):
    shades = floats(count, 1, 1, 3)
    return (floats(count, 32, 32, 3) / 2 + shades).astype(np.float32)
