"""The OpenVINO IR target."""

from __future__ import annotations

from collections.abc import Sequence
from typing import BinaryIO

from toco_py.ir.model import Model
from toco_py.options import Options


def prepare(model: Model, options: Options) -> Model:
    from toco_py.targets.openvino.target import OpenVinoTarget

    return OpenVinoTarget(options).prepare(model)


def write(model: Model, files: Sequence[BinaryIO]) -> int:
    from toco_py.targets.openvino.target import OpenVinoTarget

    file = OpenVinoTarget(Options()).lower(model)
    file.write(files)
    return file.operator_counts().total()


def paths(output_file: str) -> list[str]:
    from toco_py.targets.openvino.target import OpenVinoTarget

    return OpenVinoTarget(Options()).paths(output_file)
