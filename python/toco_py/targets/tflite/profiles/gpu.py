"""LiteRT's GPU accelerator. The CPU runs what it leaves, so the kernels and their workarounds are the CPU's."""

from __future__ import annotations

import functools

from toco_py.options import Options
from toco_py.passes.half_precision import fit_float16
from toco_py.passes.static_shapes import pad_to_bounds
from toco_py.passes.unroll import unroll_loops
from toco_py.targets.target import Runtime
from toco_py.targets.tflite import gpu_runtime
from toco_py.targets.tflite.profiles import litert
from toco_py.targets.tflite.profiles.gpu_accelerator import GPU
from toco_py.targets.tflite.profiles.profile import TFLiteProfile
from toco_py.targets.tflite.subgraph import each_subgraph
from toco_py.targets.tflite.tuning import gpu
from toco_py.targets.tflite.tuning.gpu import branches
from toco_py.targets.tflite.tuning.partitions import give_layers_to
from toco_py.targets.tflite.workarounds.gpu.float_indices import cast_indices_on_cpu


def profile(options: Options) -> TFLiteProfile:
    cpu = litert.profile(options, tuning=gpu.lowerings)
    takes_subgraphs = not options.task  # MediaPipe does not
    return cpu._replace(
        early_passes=[
            functools.partial(unroll_loops, rules=branches.lowerings),
            functools.partial(pad_to_bounds, batches=takes_subgraphs),
            *[fit_float16] * (options.inference_type == "FLOAT"),
            *cpu.early_passes,
        ],
        legal=cpu.legal._replace(name="The GPU", static_shapes=True),
        file_passes=[
            each_subgraph(cast_indices_on_cpu),
            *cpu.file_passes,
            *[functools.partial(give_layers_to, GPU)] * takes_subgraphs,
        ],
        accelerator=GPU,
        runtime=Runtime(
            "LiteRT's GPU accelerator",
            cpu.runtime.package,
            cpu.runtime.file_name,
            gpu_runtime.run,
            stand_in=cpu.runtime._replace(name="LiteRT on the CPU"),
            probe=gpu_runtime.probe,
            dtypes=gpu_runtime.DTYPES,
        ),
    )
