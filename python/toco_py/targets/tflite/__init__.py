"""TFLite files. `target.py` has the order of the steps, and `profiles/` says which of them a device needs."""

from toco_py.options import Options
from toco_py.targets.tflite.target import TFLiteTarget


def prepare(model, options):
    return TFLiteTarget(options).prepare(model)


def write(model, files):
    file = TFLiteTarget(Options()).lower(model)
    file.write(files)
    return file.operator_counts().total()


def paths(output_file):
    return [output_file]
