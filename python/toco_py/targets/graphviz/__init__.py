"""The GRAPHVIZ_DOT target: a drawing of the model that would be written as TFLite."""

from __future__ import annotations

from collections.abc import Sequence
from typing import BinaryIO

from toco_py.ir.model import Model
from toco_py.targets.graphviz.drawing import draw
from toco_py.targets.tflite import paths, prepare

__all__ = ["paths", "prepare", "write"]


def write(model: Model, files: Sequence[BinaryIO]) -> int:
    """Returns the number of operators drawn."""
    files[0].write(draw(model).encode())
    return sum(1 for signature in model for _ in signature.graph.walk())
