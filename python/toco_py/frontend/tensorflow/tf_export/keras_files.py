"""Loads .keras and HDF5 files, but none that would run its own code or read another file."""

from __future__ import annotations

import builtins
import io
import json
import mmap
import os
import zipfile
from collections.abc import Iterator
from typing import TYPE_CHECKING

from toco_py.frontend.tensorflow.tf_export import tracing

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


def export(path: str, folder: str) -> tracing.SavedNames:
    """Runs in a child process, which has a temporary working folder."""
    import shutil

    import h5py

    with open(path, "rb") as file:
        is_archive = file.read(2) == b"PK"
    if is_archive:
        with zipfile.ZipFile(path) as archive:
            if {"model.weights.npz", "model.weights.json"} & set(archive.namelist()):
                raise ValueError("it holds weights in two forms")
            config, weights = archive.read("config.json"), io.BytesIO(archive.read("model.weights.h5"))
    with h5py.File(weights if is_archive else path, "r") as stored:
        stored.visititems_links(lambda name, link: _check_inside(stored, name, link))
        check_config(json.loads(config if is_archive else stored.attrs["model_config"]))
    os.environ["KERAS_BACKEND"] = "tensorflow"  # a file is the same whichever backend saved it
    import keras

    copy = shutil.copyfile(path, "model.keras" if is_archive else "model.h5")  # Keras goes by the name
    return tracing.export(keras.saving.load_model(copy, compile=False, safe_mode=True), folder)


def _check_inside(stored: h5py.File, name: str, link: object) -> None:
    import h5py

    item = stored[name] if isinstance(link, h5py.HardLink) else None
    if item is None or getattr(item, "external", None) or getattr(item, "is_virtual", False):
        raise ValueError(f"its weights {name!r} lie in another file")


def check_config(config: object) -> None:
    """Keras's own safe mode has missed each of these in some release."""
    for entry in _dicts(config):
        kind, module = entry.get("class_name"), entry.get("module")
        if isinstance(kind, str) and kind in LAYERS_WITH_CODE:
            raise ValueError(f"it holds a {kind} layer, whose code would run")
        if isinstance(entry.get("vocabulary"), str):
            raise ValueError(f"it would read the file {entry['vocabulary']!r}")
        if module and not _is_safe(str(module), kind, entry.get("config")):
            raise ValueError(f"it needs {kind} from the module {module!r}, which is not one of Keras's layers")


def _is_safe(module: str, kind: object, config: object) -> bool:
    package, _, rest = module.replace(".src.", ".").partition(".")
    if kind == "function" and rest.partition(".")[0] not in ("activations", "ops"):
        return module == "builtins" and not hasattr(builtins, str(config))  # how Keras 3 names its own activations
    if module == "keras":
        return kind in ("Sequential", "Model", "DTypePolicy", "FloatDTypePolicy")
    return package == "keras" and rest.partition(".")[0] in (*SAFE_MODULES, "engine", "dtype_policies", "legacy")


def _dicts(config: object) -> Iterator[dict[str, object]]:
    pending = [config]
    for value in pending:
        if isinstance(value, dict):
            yield value
            pending += [item for key, item in value.items() if key != "compile_config"]  # which is not loaded
        elif isinstance(value, list):
            pending += value
