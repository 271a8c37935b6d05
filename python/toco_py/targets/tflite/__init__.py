"""The TFLite target."""

from __future__ import annotations

from toco_py.ir.model import Model
from toco_py.options import Options
from toco_py.passes.driver import rewrite
from toco_py.passes.legalize import legalize
from toco_py.targets.tflite.fusion import fusions
from toco_py.targets.tflite.table import TFLITE, load_kernels
from toco_py.targets.tflite.writer import write

__all__ = ["paths", "prepare", "write"]


def prepare(model: Model, options: Options) -> Model:
    load_kernels()
    return rewrite(legalize(model, TFLITE, options), fusions)


def paths(output_file: str) -> list[str]:
    return [output_file]
