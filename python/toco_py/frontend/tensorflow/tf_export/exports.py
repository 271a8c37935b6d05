"""Has TensorFlow export a model into a temporary folder."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
import threading
import weakref

from toco_py.errors import ConversionError, UsageError
from toco_py.frontend.tensorflow.tf_export import keras_files, tracing
from toco_py.options import Options
from toco_py.support import child_process

_tracing = threading.Lock()  # two threads must not trace one object at once


def exported(model: tracing.TFObject, options: Options, owner: object) -> tuple[str | bytes, Options]:
    if isinstance(model, str) and not keras_files.holds_model(model):
        return model, options  # the frontend says what it is
    if not isinstance(model, str) and "tensorflow" not in sys.modules:
        raise UsageError(tracing.not_a_model(model))
    if hasattr(model, "as_graph_def"):
        return model.as_graph_def(add_shapes=True).SerializeToString(), options
    folder = tempfile.mkdtemp(prefix="toco-py-")
    weakref.finalize(owner, shutil.rmtree, folder, ignore_errors=True)
    names = _export_file(model, folder) if isinstance(model, str) else _export_object(model, folder)
    if names.outputs:  # a signature does not keep the order of arguments and results
        inputs = [name for name in names.inputs if name not in (options.freeze or ())]
        options = options._replace(
            input_arrays=options.input_arrays or (None if options.output_arrays else inputs),
            output_arrays=options.output_arrays or names.outputs,
        )
    if len(names.keys) > 1:
        options = options._replace(saved_model_signature_key=options.saved_model_signature_key or names.keys)
    return folder, options


def _export_file(path: str, folder: str) -> tracing.SavedNames:
    if not child_process.installed("tensorflow"):
        raise ConversionError(
            f"{path} is a Keras file, which only TensorFlow can read. Install toco-py[tensorflow], or convert the"
            " SavedModel that model.export() writes."
        )
    try:
        return child_process.call(keras_files.export, os.path.abspath(path), folder)
    except child_process.ChildError as error:
        raise ConversionError(
            f"cannot load the Keras file {path}: {error}. Load it yourself, and pass the model to toco_py.convert or"
            " convert the SavedModel that model.export() writes."
        ) from None


def _export_object(model: tracing.TFObject, folder: str) -> tracing.SavedNames:
    try:
        with _tracing:
            return tracing.export(model, folder)
    except ConversionError:
        raise
    except Exception as error:
        raise ConversionError(
            f"TensorFlow cannot export the {type(model).__name__}: {child_process.gist(error)}."
        ) from error
