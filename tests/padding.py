"""Compares a model with static shapes with the original."""

import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

import oracle
import runtimes
from toco_py.errors import ConversionError
from toco_py.interpreter import Interpreter
from toco_py.passes.static_shapes import pad_to_bounds
from toco_py.passes.static_shapes.builder import Padded
from toco_py.passes.static_shapes.padder import Padder
from toco_py.support import atomic_write


def poisoned(model, kinds="fiub"):
    """Padded so that after every operator the padding holds the worst values: NaN, or indices far out of range."""
    add = Padder.add_padded

    def add_and_poison(p, op, inputs):
        def poison(x):
            dtype = x.array.dtype
            value = np.nan if dtype.kind == "f" else np.iinfo(dtype).max // 2 if dtype.kind in "iu" else True
            return Padded(p.filled(x, value), x.sizes)

        return [poison(y) if y.array.dtype.kind in kinds else y for y in add(p, op, inputs)]

    with mock.patch.object(Padder, "add_padded", add_and_poison):
        return pad_to_bounds(model)


def valid_parts(signature, outputs):
    """The original outputs. Their padding must be zeros."""
    results = signature.valid_outputs(outputs)
    for position, axes, count_position in signature.padded_outputs:
        assert [results[position].shape[axis] for axis in axes] == np.ravel(outputs[count_position]).tolist()
        assert np.count_nonzero(results[position]) == np.count_nonzero(outputs[position])
    return results


def check_padded(case, feeds, tolerance=1e-5, **options):
    """In the interpreter and in LiteRT. Returns the padded signature."""
    conversion = case.convert(**options)
    (signature,) = model = pad_to_bounds(conversion.simplified)
    assert all(y.is_static for operator in signature.graph.walk() for y in operator.outputs)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.tflite"
        with atomic_write.replacing([str(path)]) as files:
            conversion.target.lower(conversion.target.prepare(model)).write(files)
        runs = {"LiteRT": (signature, runtimes.run("xnnpack", path, feeds))}
    try:
        worst = poisoned(conversion.simplified)
    except ConversionError:  # a size follows from the bounds of integers, which the poison widens
        worst = poisoned(conversion.simplified, "f")
    for label, (each,) in {"poison": worst, "the interpreter": model}.items():
        runs[label] = each, [Interpreter().run(each.graph, feed) for feed in feeds]
    for label, (each, results) in reversed(runs.items()):
        for feed, outputs in zip(feeds, results):
            for name, got, want in zip(case.output_names, valid_parts(each, outputs), case.expected(feed), strict=True):
                oracle.assert_close(got, want, tolerance, f"{name} with {label}")
    return signature
