"""Exports a JAX function, and compares what toco-py makes of it with JAX's own results."""

import dataclasses

import jax
import numpy as np
from jax.interpreters import mlir
from jaxlib.mlir.dialects import stablehlo

import toco_py
from oracle import EVERYWHERE, assert_close, run
from toco_py.frontend.tensorflow.tf_export import jax_models

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_disable_most_optimizations", True)  # compiling is most of the time that these tests take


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


def compared(*inputs, open=True, on=EVERYWHERE, **keywords):
    """Makes a test of a JAX function. If `open`, it is also exported with an open first axis, and run on more rows."""
    opened = [np.shape(x)[:1] == np.shape(inputs[0])[:1] for x in inputs]
    longer = [np.concatenate([x[::-1], x[:2]]) if is_open else x for x, is_open in zip(inputs, opened)]
    shapes = ["n + 2, ..." if is_open else None for is_open in opened]

    def as_test(function):
        def test():
            check(function, *inputs, on=on, **keywords)
            if open:
                check(function, *longer, shapes=shapes, on=[name for name in on if name != "plain"], **keywords)

        return test

    return as_test


def each(module, names, *inputs):
    return [getattr(module, name)(*inputs) for name in names.split()]


def applied(module, *inputs, **keywords):
    """A Flax module as a function, with seeded weights that are cheaper to draw than its own."""
    random = np.random.default_rng(0)

    def drawn(path, x):
        values = random.standard_normal(x.shape) / np.sqrt(np.prod(x.shape[:-1]))
        return (np.abs(values) + 0.5 if path[-1].key in ("var", "scale") else values).astype(x.dtype)

    shapes = jax.eval_shape(lambda: module.init(jax.random.key(0), *inputs, **keywords))
    weights = jax.tree.map_with_path(drawn, shapes)
    return lambda *inputs: module.apply(weights, *inputs, **keywords)


def serialized(text, version="1.0.0"):
    """The bytecode of a module's text, as that version of StableHLO writes it."""
    with mlir.make_ir_context():
        return stablehlo.serialize_portable_artifact(mlir.ir.Module.parse(text), version)


def graph_of(exported, module):
    """The GraphDef of an export, with another module inside."""
    return jax_models.export(dataclasses.replace(exported, mlir_module_serialized=module))[0]
