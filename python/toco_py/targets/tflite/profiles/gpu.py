"""LiteRT's GPU accelerator."""

from __future__ import annotations

from toco_py.options import Options
from toco_py.passes.static_shapes import pad_to_bounds
from toco_py.passes.unroll import unroll_loops
from toco_py.targets.tflite.profiles import litert
from toco_py.targets.tflite.profiles.profile import TFLiteProfile


def profile(options: Options) -> TFLiteProfile:
    cpu = litert.profile(options)
    return cpu._replace(
        early_passes=[unroll_loops, pad_to_bounds, *cpu.early_passes],
        legal=cpu.legal._replace(name="The GPU", static_shapes=True),
        accelerator=None,
    )
