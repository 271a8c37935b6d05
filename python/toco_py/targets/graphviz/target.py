"""The GRAPHVIZ_DOT target."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import BinaryIO

from toco_py.ir.model import Model
from toco_py.options import Options
from toco_py.targets.graphviz.drawing import draw
from toco_py.targets.tflite.target import TFLiteTarget


class Drawing:
    arena = None

    def __init__(self, model: Model) -> None:
        self.model = model

    def write(self, files: Sequence[BinaryIO]) -> None:
        files[0].write(draw(self.model).encode())

    def operator_counts(self) -> Counter[str]:
        return Counter(type(operator.op).__name__ for signature in self.model for operator in signature.graph.walk())

    def oldest_runtime(self) -> str:
        return "Graphviz"

    def fallbacks(self) -> None:
        return None


class GraphvizTarget:
    lower = Drawing

    def __init__(self, options: Options) -> None:
        tflite = TFLiteTarget(options)
        self.runtime, self.paths = tflite.runtime, tflite.paths
        self.fuse_detection, self.prepare = tflite.fuse_detection, tflite.prepare
