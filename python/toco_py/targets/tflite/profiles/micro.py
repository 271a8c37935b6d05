"""The TensorFlow Lite Micro interpreter."""

from __future__ import annotations

import functools

from toco_py.ops import activations, elementwise, reductions, shapes
from toco_py.options import Options
from toco_py.passes.profile import Profile
from toco_py.passes.rewriter import Rules
from toco_py.passes.static_shapes import pad_to_bounds
from toco_py.targets.target import Runtime
from toco_py.targets.tflite import runtime
from toco_py.targets.tflite.arena.fitting import plan_arena
from toco_py.targets.tflite.emit.registry import emits
from toco_py.targets.tflite.profiles.profile import TFLiteProfile
from toco_py.targets.tflite.subgraph import each_subgraph
from toco_py.targets.tflite.tuning import whole_window
from toco_py.targets.tflite.tuning.channels_last import keep_channels_last
from toco_py.targets.tflite.workarounds import kernel_limits
from toco_py.targets.tflite.workarounds.readable_outputs import separate_outputs

LACKING = (activations.Gelu, elementwise.Sign, elementwise.Pow, reductions.AnyOf, reductions.TopK, shapes.Range)


def profile(options: Options) -> TFLiteProfile:
    kernels = {kind: kernel for kind, kernel in emits.kernels.items() if kind not in LACKING}
    lowerings = Rules(kernel_limits.lowerings, whole_window.lowerings)
    return TFLiteProfile(
        early_passes=[pad_to_bounds, keep_channels_last],
        legal=Profile("TensorFlow Lite Micro", kernels, lowerings, static_shapes=True),
        late_passes=[],
        file_passes=[each_subgraph(separate_outputs)],
        accelerator=None,
        runtime=Runtime("LiteRT", "ai_edge_litert", "model.tflite", runtime.run),
        plan_arena=functools.partial(plan_arena, limit=options.arena_limit, offline=options.device == "MICRO"),
    )
