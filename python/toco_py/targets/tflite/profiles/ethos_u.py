"""Arm's Ethos-U. What its compiler, Vela, leaves to the CPU runs in TensorFlow Lite Micro."""

from __future__ import annotations

from toco_py.options import Options
from toco_py.targets.tflite.profiles import micro
from toco_py.targets.tflite.profiles.profile import TFLiteProfile


def profile(options: Options) -> TFLiteProfile:
    return micro.profile(options)
