"""Writes SavedModels of both generations, and compares a conversion with what TensorFlow loads."""

import numpy as np
import tensorflow as tf

import runtimes
import toco_py
from oracle import assert_close
from toco_py.interpreter import Interpreter

v1 = tf.compat.v1


def save_function(folder, function, *specs, options=None, **tracked):
    module = tf.Module()
    for name, value in tracked.items():
        setattr(module, name, value)
    signature = tf.function(function).get_concrete_function(*specs)
    tf.saved_model.save(module, str(folder), signatures=signature, options=options)
    return folder


def save_v1(folder, build, **keywords):
    """`build` returns the signature's inputs and outputs."""
    with tf.Graph().as_default(), v1.Session() as session:
        v1.set_random_seed(1)
        inputs, outputs = build()
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(str(folder))
        builder.add_meta_graph_and_variables(
            session,
            ["serve"],
            {"serving_default": v1.saved_model.predict_signature_def(inputs, outputs)},
            assets_collection=v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
            main_op=tf.group(v1.tables_initializer(), v1.local_variables_initializer()),
        )
        builder.save(**keywords)
    return folder


def session_results(folder, feeds, key="serving_default"):
    """Consecutive calls on one loaded model."""
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        signature = v1.saved_model.load(session, ["serve"], str(folder)).signature_def[key]
        fetches = {name: info.name for name, info in signature.outputs.items()}
        return [session.run(fetches, {signature.inputs[k].name: v for k, v in feed.items()}) for feed in feeds]


def check_saved(folder, *feeds, key="serving_default", **options):
    feeds = [{name: np.asarray(value) for name, value in feed.items()} for feed in feeds]
    expected = session_results(folder, feeds, key)
    result = toco_py.convert(folder, **options)
    path = folder.parent / f"{folder.name}.tflite"
    result.save(path)
    signature, interpreter = next(s for s in result.imported if s.key == key), Interpreter()
    interpreted = [
        dict(zip(signature.output_names, interpreter.run(signature.graph, [feed[n] for n in signature.input_names])))
        for feed in feeds
    ]
    for runtime in ("interpreter", "xnnpack", "plain"):
        results = interpreted if runtime == "interpreter" else runtimes.run(runtime, path, feeds, key)
        for call, (got, want) in enumerate(zip(results, expected, strict=True)):
            assert got.keys() == want.keys()
            for name in want:
                assert_close(got[name], want[name], label=f"{name} in call {call} of {runtime}")
    return result


def graph_bytes(build):
    with tf.Graph().as_default() as graph:
        build()
    return graph.as_graph_def().SerializeToString()


def interpret(conversion, *inputs):
    return Interpreter().run(conversion.imported[0].graph, inputs)
