"""`convert`, and its result."""

from __future__ import annotations

import importlib
import io
import os
from types import ModuleType
from typing import Any

from toco_py import destinations, output
from toco_py.frontend import endpoints, source
from toco_py.options import Options
from toco_py.options.checks import make_options
from toco_py.passes.simplify import simplify
from toco_py.working import collector_paused, only_conversion_errors

TARGETS = {"TFLITE": "tflite", "OPENVINO": "openvino", "GRAPHVIZ_DOT": "graphviz"}


def target_of(options: Options) -> ModuleType:
    return importlib.import_module(f"toco_py.targets.{TARGETS[options.output_format]}")


class Conversion:
    """A converted model. Its weights are read from the source file only when it is saved."""

    def __init__(self, model: str | os.PathLike[str] | bytes, options: Options) -> None:
        self.options = options
        self.origin = model if isinstance(model, bytes) else os.fspath(model)
        with only_conversion_errors(), collector_paused:
            self.target = target_of(options)
            self.source = source.load(model, options)
            self.imported = endpoints.import_model(self.source, options)
            self.model = self.target.prepare(simplify(self.imported), options)

    def save(self, path: str | os.PathLike[str]) -> None:
        paths = self.target.paths(os.fspath(path))
        destinations.check(paths, [self.origin], self.options.checkpoint)
        with only_conversion_errors(), collector_paused, output.replacing(paths) as files:
            self.target.write(self.model, files)

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        self.target.write(self.model, [file])
        return file.getvalue()


def convert(model: str | os.PathLike[str] | bytes, **options: Any) -> Conversion:
    return Conversion(model, make_options(options))
