"""Checks that output paths can be written and destroy no input, so that a mistake is found before the work."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

from toco_py.errors import ConversionError, UsageError

SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")


def check(outputs: Sequence[str], inputs: Iterable[object], checkpoint: str | None = None) -> None:
    """`inputs` that are not paths are passed over."""
    sources = [
        file for path in inputs if isinstance(path, str | os.PathLike) for file in _model_files(os.fsdecode(path))
    ]
    if checkpoint:
        prefix = os.path.basename(checkpoint).removesuffix(".index")
        files = _files_in(os.path.dirname(checkpoint) or ".") + _files_in(checkpoint)
        sources += [file for file in files if file.endswith(".index") or f"{prefix}.data-" in os.path.basename(file)]
    if len({os.path.realpath(path) for path in outputs}) < len(outputs):
        raise UsageError(f"{' and '.join(outputs)} would be the same file. Choose other names.")
    for path in outputs:
        if os.path.isdir(path) or path.endswith(("/", os.sep)):
            raise ConversionError(f"cannot write {path}: it is a folder. Give a file name.")
        if os.path.exists(path):
            for source in sources:
                if os.path.isfile(source) and os.path.samefile(path, source):
                    raise UsageError(f"writing {path} would overwrite the input {source}. Choose another name.")
        elif not os.path.isdir(folder := os.path.dirname(path) or "."):
            raise ConversionError(f"cannot write {path}: there is no folder {folder}. Create it first.")
        elif not os.access(folder, os.W_OK):
            raise ConversionError(f"cannot write {path}: the folder {folder} is read-only. Choose another.")


def _model_files(path: str) -> list[str]:
    folder = os.path.dirname(path) if os.path.basename(path) in SAVED_MODEL_FILES else path
    parts = [os.path.join(folder, name) for name in SAVED_MODEL_FILES]
    return [path, *parts, *_files_in(os.path.join(folder, "variables")), *_files_in(os.path.join(folder, "assets"))]


def _files_in(folder: str) -> list[str]:
    return [os.path.join(folder, name) for name in os.listdir(folder)] if os.path.isdir(folder) else []
