"""Exports a JAX function, and compares what toco-py makes of it with JAX's own results."""

import jax
import numpy as np

import toco_py
from oracle import EVERYWHERE, assert_close, run

jax.config.update("jax_platforms", "cpu")


def export(function, *inputs, shapes=None, **options):
    """`shapes` has a symbolic shape, such as "b, ...", or None for each input."""
    specs = jax.export.symbolic_args_specs(inputs, tuple(shapes)) if shapes else inputs
    return jax.export.export(jax.jit(function), **options)(*specs)


def check(function, *inputs, shapes=None, also=(), on=EVERYWHERE, tolerance=1e-5, exported=None, **options):
    """Compare on the inputs and on each feed of `also`, in each of `on`. Returns the TFLite conversion."""
    exported = exported or export(function, *inputs, shapes=shapes)
    feeds = [[np.asarray(value) for value in feed] for feed in (inputs, *also)]
    expected = [jax.tree.leaves(jax.jit(function)(*feed)) for feed in feeds]
    conversions = {}
    for runtime in on:
        form = "OPENVINO" if runtime == "openvino" else "TFLITE"
        conversions[form] = conversions.get(form) or toco_py.convert(exported, output_format=form, **options)
        for got, want in zip(run(conversions[form], runtime, feeds), expected, strict=True):
            for index, pair in enumerate(zip(got, want, strict=True)):
                assert_close(*pair, tolerance, f"result {index} in {runtime}")
    return conversions.get("TFLITE")


def check_open(function, *inputs, **keywords):
    """With the first axis of each input that is as long as the first's open, on that length and a greater one."""
    opened = [np.shape(x)[:1] == np.shape(inputs[0])[:1] for x in inputs]
    longer = [np.concatenate([x[::-1], x[:2]]) if is_open else x for x, is_open in zip(inputs, opened)]
    shapes = ["n + 2, ..." if is_open else None for is_open in opened]
    return check(function, *inputs, shapes=shapes, also=[longer], **keywords)
