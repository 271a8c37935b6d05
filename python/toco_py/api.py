"""`convert`, and its result."""

from __future__ import annotations

import importlib
import io
import os
from typing import Any

from toco_py import output
from toco_py.frontend import endpoints, source
from toco_py.options import Options
from toco_py.passes.simplify import simplify

TARGETS = {"TFLITE": "tflite", "OPENVINO": "openvino", "GRAPHVIZ_DOT": "graphviz"}


class Conversion:
    """A converted model. Its weights are read from the source file only when it is saved."""

    def __init__(self, model: str | os.PathLike[str] | bytes, options: Options) -> None:
        self.options = options
        self.target = importlib.import_module(f"toco_py.targets.{TARGETS[options.output_format]}")
        self.source = source.load(model, options)
        self.imported = endpoints.import_model(self.source, options)
        self.model = self.target.prepare(simplify(self.imported), options)

    def save(self, path: str | os.PathLike[str]) -> None:
        with output.replacing(self.target.paths(os.fspath(path))) as files:
            self.target.write(self.model, files)

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        self.target.write(self.model, [file])
        return file.getvalue()


def convert(model: str | os.PathLike[str] | bytes, **options: Any) -> Conversion:
    return Conversion(model, Options(**options))
