"""Loads .keras and HDF5 files, but none that would run its own code or read another file."""

from __future__ import annotations

import builtins
import importlib
import io
import json
import mmap
import os
import shutil
import tempfile
import zipfile
from collections.abc import Container, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from toco_py.frontend.tensorflow.tf_export import keras2_files, tracing
from toco_py.support import child_process

if TYPE_CHECKING:
    import h5py

LAYERS_WITH_CODE = {"Lambda", "__lambda__", "TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer"}
SAFE_MODULES = ("layers", "models", "initializers", "regularizers", "constraints", "activations", "ops", "backend")


def holds_model(path: str) -> bool:
    """Tells a model from weights alone or from any other archive, without TensorFlow."""
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if data[:2] != b"PK":
            return data.find(b"model_config") >= 0
    try:
        with zipfile.ZipFile(path) as archive:
            return {"config.json", "model.weights.h5"} <= set(archive.namelist())
    except zipfile.BadZipFile:
        return False


class KerasFile(NamedTuple):
    """A file that needs the caller's own classes, and so is loaded in the caller's process."""

    path: str
    custom_objects: Mapping[str, object]


def export_in_child(path: str, folder: str) -> tracing.SavedNames:
    os.environ["KERAS_BACKEND"] = "tensorflow"  # a file is the same whichever backend saved it
    return tracing.export(load(KerasFile(path, {})), folder)


def load(file: KerasFile) -> tracing.TFObject:
    import h5py

    path, custom_objects = file
    with open(path, "rb") as stream:
        is_archive = stream.read(2) == b"PK"
    if is_archive:
        with zipfile.ZipFile(path) as archive:
            if {"model.weights.npz", "model.weights.json"} & set(archive.namelist()):
                raise ValueError("it holds weights in two forms")
            text, weights = archive.read("config.json"), io.BytesIO(archive.read("model.weights.h5"))
            facts = json.loads(archive.read("metadata.json")) if "metadata.json" in archive.namelist() else {}
    with h5py.File(weights if is_archive else path, "r") as stored:
        stored.visititems_links(lambda name, link: _check_inside(stored, name, link))
        config = json.loads(text if is_archive else stored.attrs["model_config"])
        version = (facts if is_archive else stored.attrs).get("keras_version", "")
    check_config(config, custom_objects)
    is_old = os.fsdecode(version).startswith("2.")
    keras = importlib.import_module("tf_keras" if is_old and _can_use_keras2(custom_objects) else "keras")
    with tempfile.TemporaryDirectory(prefix="toco-py-") as folder:
        copy = shutil.copyfile(path, os.path.join(folder, "model.keras" if is_archive else "model.h5"))  # by its name
        if is_old and not is_archive and keras.__name__ == "keras" and not keras.__version__.startswith("2."):
            keras2_files.upgrade(_dicts(config))
            custom_objects = {"hard_sigmoid_v2": keras2_files.hard_sigmoid_v2, **custom_objects}
            with h5py.File(copy, "r+") as stored:
                stored.attrs["model_config"] = json.dumps(config)
        return keras.models.load_model(copy, dict(custom_objects), compile=False, safe_mode=True)


def _can_use_keras2(custom_objects: Mapping[str, object]) -> bool:
    bases = [base for item in custom_objects.values() for base in getattr(item, "__mro__", ())]
    return child_process.installed("tf_keras") and not any(base.__module__.startswith("keras.") for base in bases)


def _check_inside(stored: h5py.File, name: str, link: object) -> None:
    import h5py

    item = stored[name] if isinstance(link, h5py.HardLink) else None
    if item is None or getattr(item, "external", None) or getattr(item, "is_virtual", False):
        raise ValueError(f"its weights {name!r} lie in another file")


def check_config(config: object, custom_objects: Container[str] = ()) -> None:
    """Keras's own safe mode has missed each of these in some release."""
    for entry in _dicts(config):
        kind, module = entry.get("class_name"), entry.get("module")
        if isinstance(kind, str) and kind in LAYERS_WITH_CODE:
            raise ValueError(f"it holds a {kind} layer, whose code would run")
        if isinstance(entry.get("vocabulary"), str):
            raise ValueError(f"it would read the file {entry['vocabulary']!r}")
        keras2_files.check_layer(str(kind), entry.get("config"))
        is_given = str(entry.get("config") if kind == "function" else kind) in custom_objects
        if module and not is_given and not _is_safe(str(module), kind, entry.get("config")):
            raise ValueError(f"it needs {kind} from the module {module!r}, which is not one of Keras's layers")


def _is_safe(module: str, kind: object, config: object) -> bool:
    package, _, rest = module.replace(".src.", ".").partition(".")
    if kind == "function" and rest.partition(".")[0] not in ("activations", "ops"):
        return module == "builtins" and not hasattr(builtins, str(config))  # how Keras 3 names its own activations
    if module == "keras":
        return kind in ("Sequential", "Model", "Functional", "DTypePolicy", "FloatDTypePolicy")
    return package == "keras" and rest.partition(".")[0] in (*SAFE_MODULES, "engine", "dtype_policies", "legacy")


def _dicts(config: object) -> Iterator[dict[str, object]]:
    pending = [config]
    for value in pending:
        if isinstance(value, dict):
            yield value
            pending += [item for key, item in value.items() if key != "compile_config"]  # which is not loaded
        elif isinstance(value, list):
            pending += value
