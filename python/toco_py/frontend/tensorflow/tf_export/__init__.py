"""Models that only TensorFlow can read: its Python objects and Keras files. It exports them as SavedModels."""

from __future__ import annotations

import os

from toco_py.options import Options

KERAS_MAGIC = (b"\x89HDF\r\n\x1a\n", b"PK\x03\x04")


def readable(model: object, options: Options, owner: object) -> tuple[str | bytes, Options]:
    """A path or bytes for the frontend. An export stays on disk for as long as `owner` lives."""
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model), options
    if hasattr(model, "SerializeToString"):
        serialized: bytes = model.SerializeToString()
        return serialized, options
    if isinstance(model, str | os.PathLike):
        model = os.fsdecode(model)
        if not head(model).startswith(KERAS_MAGIC):
            return model, options
    from toco_py.frontend.tensorflow.tf_export.exports import exported

    return exported(model, options, owner)


def head(path: str) -> bytes:
    """The start of a regular file. A pipe can be read only once, so it gives nothing."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return b""
    with open(path, "rb") as file:
        return file.read(512)
