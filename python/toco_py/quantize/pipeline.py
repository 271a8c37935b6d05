"""The order of the quantiser's steps."""

from __future__ import annotations

from toco_py.ir.model import Model
from toco_py.options import Options
from toco_py.passes.rewriter import each_graph
from toco_py.quantize import embeddings, storage
from toco_py.quantize.kernels import IntegerKernels
from toco_py.quantize.preparation import prepare
from toco_py.quantize.settings import Settings
from toco_py.quantize.weights import Weights


def quantize(model: Model, kernels: IntegerKernels, options: Options) -> Model:
    is_integer = options.inference_type != "FLOAT"
    kept = frozenset(node for signature in model for node in signature.float_nodes)
    model = prepare(model, kernels, options, kept)
    settings = Settings(options, kernels, Weights(signature.graph for signature in model), kept)
    if is_integer or options.inference_input_type not in (None, "FLOAT") or options.calibration_data is not None:
        from toco_py.quantize.fake_quant import round_trained_weights
        from toco_py.quantize.search import quantize_signatures

        model = each_graph(model, round_trained_weights)
        if options.integer_only:
            model, settings = _without_float(model, settings)
        model, presets = embeddings.scale_rows(model, settings.weights, kernels, options)
        model = quantize_signatures(model, settings, presets)
    if any(signature.rounded_weights for signature in model):
        from toco_py.quantize.rounded_weights import store_rounded_weights

        model = store_rounded_weights(model, settings)
    if options.quantize_to_float16:
        return storage.store_as_float16(model)
    # In an integer model: lookups, and the layers inside loops. What training left in float stays so.
    if options.post_training_quantize or (is_integer and not any(map(settings.follows_training, model))):
        return storage.store_as_integers(model, settings)
    return model


def _without_float(model: Model, settings: Settings) -> tuple[Model, Settings]:
    from toco_py.quantize.state import stored_variables
    from toco_py.quantize.tables import tabulate
    from toco_py.samples import Samples

    options, kernels = settings.options, settings.kernels
    rule = kernels.int16_rule if options.inference_type == "INT16" else kernels.rule
    model = each_graph(model, lambda graph: tabulate(graph, rule))
    if options.calibration_data is None:
        return model, settings
    samples = Samples(options.calibration_data, model, "--calibration_data")
    return model, settings._replace(variables=stored_variables(model, samples, settings.dtype))
