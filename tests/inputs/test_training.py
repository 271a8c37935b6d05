"""Training steps, over consecutive calls."""

import re

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import toco_py
from inputs.exporting import check_saved, save_function, save_v1, session_results, v1
from oracle import assert_close, floats, ints, run
from toco_py.frontend.tensorflow.converter_map import converter_map
from toco_py.frontend.tensorflow.files.protos import op_defs

SCALARS = {"lr_power": -0.4, "global_step": np.int64(3), "rho": 0.8, "beta1_power": 0.6, "l1": 0.3, "epsilon": 0.5}
STEPS = [{"g": floats(3, 2, seed=seed), "rows": np.int32(rows)} for seed, rows in enumerate([[3, 0, 1], [2, 0, 2]])]


def optimizers(prefix):
    return [op for op in converter_map() if re.match(f"{prefix}Apply", op)]


def update(op, variable, gradient, rows, **attributes):
    """Runs the operator on variables of its own, and gives their new values."""
    definition, operands, slots = op_defs()[op], {}, []
    for at, argument in enumerate(definition.input_arg):
        if argument.is_ref or argument.type == tf.resource:
            slots.append(variable(np.abs(floats(4, 2, seed=at)) + (9 if argument.name == "ms" else 0.1)))
            operands[argument.name] = slots[-1] if argument.is_ref else slots[-1].handle
        elif argument.name in ("grad", "delta"):
            operands[argument.name] = gradient if "Sparse" in op else tf.concat([gradient, gradient[:1]], 0)
        else:
            operands[argument.name] = rows if argument.name == "indices" else SCALARS.get(argument.name, at / 17)
    with tf.control_dependencies([getattr(tf.raw_ops, op)(**operands, **attributes)]):
        return tf.stack([slot.read_value() * 1 for slot in slots])


def updates(prefix, variable, gradient, rows):
    results = {}
    for op in optimizers(prefix):
        flags = {a.name: not a.default_value.b for a in op_defs()[op].attr if a.type == "bool"}
        results[op] = update(op, variable, gradient, rows)
        if len(flags) > 1:
            results[f"{op}_flags"] = update(op, variable, gradient, rows, **flags)
    return results


@pytest.mark.parametrize("prefix", ["Resource", "ResourceSparse", "", "Sparse"])
def test_every_optimizer(tmp_path, prefix):
    def build():
        gradient, rows = v1.placeholder(tf.float32, [3, 2]), v1.placeholder(tf.int32, [3])
        outputs = updates(prefix, lambda x: v1.Variable(x, use_resource="Resource" in prefix), gradient, rows)
        return {"g": gradient, "rows": rows}, outputs

    check_saved(save_v1(tmp_path / "m", build), *STEPS)


def test_a_generator_moves_on(tmp_path):
    generator, spec = tf.random.Generator.from_state([-2000, 7, 3], "philox"), tf.TensorSpec([None], name="x")
    folder = save_function(tmp_path / "m", lambda x: x + generator.uniform(tf.shape(x)), spec, generator=generator)
    check_saved(folder, *[{"x": floats(5)}] * 3)


def image_model(layers):
    return [
        layers.Conv2D(4, 3, padding="same", use_bias=False),
        layers.BatchNormalization(),
        layers.ReLU(),
        layers.SeparableConv2D(3, 2, strides=2),
        layers.UpSampling2D(interpolation="bilinear"),
        layers.MaxPooling2D(),
        layers.GlobalAveragePooling2D(),
    ]


def text_model(layers):
    return [
        layers.Embedding(9, 4),
        layers.Conv1D(3, 2, activation="tanh"),
        layers.LayerNormalization(),
        layers.GlobalMaxPooling1D(),
    ]


def recurrent_model(layers):
    return [layers.Embedding(9, 4), layers.LSTM(3)]


IMAGES, IDS = floats(5, 6, 6, 2), ints(5, 4, low=0, high=9)


@pytest.mark.parametrize(
    ("library", "layers", "x", "optimizer"),
    [
        (tf_keras, image_model, IMAGES, lambda: tf_keras.optimizers.legacy.SGD(0.1, momentum=0.9)),
        (tf_keras, text_model, IDS, lambda: tf_keras.optimizers.legacy.Adagrad(0.1)),
        (keras, recurrent_model, IDS, lambda: keras.optimizers.Adam(0.01, epsilon=0.01)),
    ],
)
def test_a_keras_model_learns_as_in_tensorflow(tmp_path, library, layers, x, optimizer):
    library.utils.set_random_seed(0)
    model, optimizer = library.Sequential([*layers(library.layers), library.layers.Dense(3)]), optimizer()
    model(x)

    def step(x, labels):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(library.losses.sparse_categorical_crossentropy(labels, model(x, training=True), True))
        optimizer.apply_gradients(zip(tape.gradient(loss, model.trainable_variables), model.trainable_variables))
        return {"loss": loss}

    labels = ints(5, low=0, high=3)
    step(x, labels)  # makes the optimiser's variables
    tracked = [model, optimizer] if library is tf_keras else [v.value for v in model.variables + optimizer.variables]
    specs = tf.TensorSpec([None, *x.shape[1:]], x.dtype, "x"), tf.TensorSpec([None], tf.int32, "labels")
    folder = save_function(tmp_path / "m", step, *specs, all=tracked)
    feeds = [{"x": x[:count], "labels": labels[:count]} for count in (5, 3, 1, 5)]
    check_saved(folder, *feeds)
    result = toco_py.convert(folder, output_format="OPENVINO")
    ordered = [[feed[name] for name in result.model[0].input_names] for feed in feeds]
    for (got,), want in zip(run(result, "openvino", ordered), session_results(folder, feeds), strict=True):
        assert_close(got, want["loss"])
