"""GRAPHVIZ_DOT: a drawing of the model that would be written as TFLite."""

from toco_py.targets.graphviz.target import Drawing
from toco_py.targets.tflite import paths, prepare  # noqa: F401


def write(model, files):
    Drawing(model).write(files)
    return Drawing(model).operator_counts().total()
