"""What each runtime and device that reads TFLite files can run."""

from __future__ import annotations

import importlib

from toco_py.options import Options
from toco_py.targets.tflite.profiles.profile import TFLiteProfile

MODULES = {"CPU": "litert", "GPU": "gpu", "MICRO": "micro", "ETHOS_U": "ethos_u"}  # each has `profile(options)`


def profile_for(options: Options) -> TFLiteProfile:
    found: TFLiteProfile = importlib.import_module(f"{__name__}.{MODULES[options.device]}").profile(options)
    return found
