"""The TFLite target."""

from __future__ import annotations

from toco_py.ir.model import Model
from toco_py.options import Options
from toco_py.passes.float64 import lower_float64
from toco_py.passes.legalize import legalize
from toco_py.passes.profile import Profile
from toco_py.passes.rewriter import each_graph, rewrite
from toco_py.passes.rules.quantization import for_integers, reorderings
from toco_py.support.registration import import_all
from toco_py.targets.tflite.blocking import write_in_blocks
from toco_py.targets.tflite.channels_last import keep_channels_last
from toco_py.targets.tflite.fusion import fuse_activations
from toco_py.targets.tflite.non_finite import keep_non_finite
from toco_py.targets.tflite.runtimes import check_min_runtime
from toco_py.targets.tflite.table import emits, lowers
from toco_py.targets.tflite.writer import write

__all__ = ["paths", "prepare", "write"]


def prepare(model: Model, options: Options) -> Model:
    import_all(f"{__name__}.kernels")
    model = lower_float64(model, options, has_64_bits=True)
    model = write_in_blocks(each_graph(model, keep_channels_last))
    model = keep_non_finite(model) if options.inference_type == "FLOAT" else rewrite(model, for_integers)
    if options.reorder_across_fake_quant:
        model = rewrite(model, reorderings)
    model = each_graph(legalize(model, Profile("TFLite", emits.kernels, lowers), options), fuse_activations)
    if options.quantizes:
        from toco_py.quantize.pipeline import quantize
        from toco_py.targets.tflite.profiles.integer_kernels import integer_kernels

        model = quantize(model, integer_kernels(options), options)
    check_min_runtime(model, options)
    return model


def paths(output_file: str) -> list[str]:
    return [output_file]
