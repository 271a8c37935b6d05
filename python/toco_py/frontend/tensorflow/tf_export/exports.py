"""Has TensorFlow export a model into a temporary folder, or JAX into a GraphDef."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Iterator

from toco_py.errors import ConversionError, UsageError
from toco_py.frontend.tensorflow.tf_export import jax_models, keras_files, tracing
from toco_py.options import Options
from toco_py.support import child_process, scratch

_tracing = threading.Lock()  # two threads must not trace one object at once


def exported(model: tracing.TFObject, options: Options, owner: object) -> tuple[str | bytes, Options]:
    if isinstance(model, str) and not keras_files.holds_model(model):
        return model, options  # the frontend says what it is
    if isinstance(model, keras_files.KerasFile):
        with _explained(f"cannot load the Keras file {model.path}"):
            model = keras_files.load(model)
    numbers_outputs = isinstance(model, tracing.NumberedOutputs)
    model = model.model if numbers_outputs else model
    if jax_models.is_jax_model(model):
        with _explained(f"JAX cannot export the {type(model).__name__}"):
            graph, names = jax_models.export(model)
        return graph, _in_order(names, options)
    if not isinstance(model, str) and "tensorflow" not in sys.modules:
        raise UsageError(tracing.not_a_model(model))
    if hasattr(model, "as_graph_def"):
        return model.as_graph_def(add_shapes=True).SerializeToString(), options
    folder = scratch.new_folder(owner)
    if isinstance(model, str):
        return folder, _in_order(_export_file(model, folder), options)
    with _explained(f"TensorFlow cannot export the {type(model).__name__}"):
        return folder, _in_order(tracing.export(model, folder, numbers_outputs), options)


def _in_order(names: tracing.SavedNames, options: Options) -> Options:
    if names.outputs:  # a signature does not keep the order of arguments and results
        inputs = [name for name in names.inputs if name not in (options.freeze or ())]
        options = options._replace(
            input_arrays=options.input_arrays or (None if options.output_arrays else inputs),
            output_arrays=options.output_arrays or names.outputs,
        )
    if len(names.keys) > 1:
        options = options._replace(saved_model_signature_key=options.saved_model_signature_key or names.keys)
    return options


def _export_file(path: str, folder: str) -> tracing.SavedNames:
    if not child_process.installed("tensorflow"):
        raise ConversionError(
            f"{path} is a Keras file, which only TensorFlow can read. Install toco-py[tensorflow], or convert the"
            " SavedModel that model.export() writes."
        )
    try:
        return child_process.call(keras_files.export_in_child, os.path.abspath(path), folder)
    except child_process.ChildError as error:
        raise ConversionError(
            f"cannot load the Keras file {path}: {error}. Load it yourself, and pass the model to toco_py.convert or"
            " convert the SavedModel that model.export() writes."
        ) from None


@contextlib.contextmanager
def _explained(problem: str) -> Iterator[None]:
    try:
        with _tracing:
            yield
    except ConversionError:
        raise
    except Exception as error:
        raise ConversionError(f"{problem}: {child_process.gist(error)}.") from error
