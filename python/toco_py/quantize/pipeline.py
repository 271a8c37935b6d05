"""The order of the quantiser's steps."""

from __future__ import annotations

from toco_py.errors import ConversionError
from toco_py.ir import dtypes
from toco_py.ir.model import Graph, Model, Signature
from toco_py.ops.activations import core_op
from toco_py.ops.linear import Layer
from toco_py.ops.quantization import FakeQuant
from toco_py.options import Options
from toco_py.passes.rewriter import each_graph
from toco_py.quantize import calibration, embeddings, regions, scales, storage
from toco_py.quantize.equalization import equalize
from toco_py.quantize.fake_quant import round_trained_weights
from toco_py.quantize.input_params import input_params
from toco_py.quantize.integer import IntegerGraph
from toco_py.quantize.kernels import IntegerKernels
from toco_py.quantize.tensor_params import TensorParams
from toco_py.quantize.weights import Weights
from toco_py.quantize.whole_numbers import WholeNumbers
from toco_py.samples import Samples

TYPES = {"FLOAT": dtypes.float32, "INT8": dtypes.int8, "UINT8": dtypes.uint8}


def quantize(model: Model, kernels: IntegerKernels, options: Options) -> Model:
    is_integer = options.inference_type != "FLOAT"
    weights = Weights(signature.graph for signature in model)
    if is_integer or options.inference_input_type not in (None, "FLOAT"):
        samples = (
            None if options.calibration_data is None else Samples(options.calibration_data, model, "--calibration_data")
        )
        model, presets = embeddings.scale_rows(each_graph(model, round_trained_weights), weights, kernels, options)
        model = [
            each._replace(graph=_integer_graph(each, model, samples, weights, presets, kernels, options))
            for each in model
        ]
    if options.integer_only and (floats := regions.left_in_float(model)):
        named = {type(core_op(operator)).__name__: operator.source for operator in reversed(floats)}
        shown = ", ".join(f"{op} (node {node!r})" for op, node in named.items())
        raise ConversionError(
            f"these have no integer kernel, or hold values that 8 bits would ruin: {shown}."
            " Add TFLITE_BUILTINS to --target_ops to leave them in float.",
            [operator.source for operator in floats],
        )
    if options.quantize_to_float16:
        return storage.store_as_float16(model)
    if options.post_training_quantize or is_integer:  # in an integer model: the layers inside loops
        return storage.store_as_int8(model, weights, kernels)
    return model


def _integer_graph(
    signature: Signature,
    model: Model,
    samples: Samples | None,
    weights: Weights,
    presets: embeddings.Presets,
    kernels: IntegerKernels,
    options: Options,
) -> Graph:
    graph, dtype = signature.graph, TYPES[options.inference_type]
    input_type = TYPES[options.inference_input_type or options.inference_type]
    output_type = TYPES[options.inference_output_type or options.inference_type]
    integer = set() if dtype == dtypes.float32 else regions.integer_operators(graph, kernels, options.integer_only)
    given = input_params(signature, dtype if input_type == dtypes.float32 else input_type, options)
    is_trained = any(isinstance(operator.op, FakeQuant) for operator in integer)
    unrounded = regions.whole_number_weights(graph, weights) if dtype == dtypes.int8 and not is_trained else []
    layer_scales = presets.layers | dict.fromkeys(unrounded, scales.WHOLE_NUMBERS)
    excluded = set()
    if not is_trained:
        excluded = regions.needing_exact_constants(graph, integer, weights, layer_scales, kernels, options)
        integer &= regions.integer_operators(graph, kernels, options.integer_only, excluded)
    statistics = {}
    if samples is not None:
        if dtype == dtypes.int8 and not is_trained:
            shared = {o for o in integer for x in o.inputs if x in layer_scales or weights.tied_axis(x) is not None}
            equalized = equalize(graph, integer - shared, samples.of(signature), options.progress)
            copies = dict(zip(graph.operators, equalized.operators))
            integer, excluded = {copies[o] for o in integer}, {copies[o] for o in excluded}
            graph, original, signature = equalized, signature, signature._replace(graph=equalized)
            model = [signature if each is original else each for each in model]
        read = [*graph.inputs, *graph.outputs, *(x for o in integer for x in (*o.inputs, *o.outputs))]
        layer_inputs = {operator.inputs[0] for operator in integer if isinstance(core_op(operator), Layer)}
        arrays = [x for x in read if regions.is_real(x) and not x.constant]
        if arrays:
            statistics = calibration.collect(
                calibration.sample_runs(signature, model, samples), arrays, layer_inputs, options.progress
            )
        if not options.integer_only and (too_lossy := regions.too_lossy(graph, integer, kernels, statistics)):
            integer &= regions.integer_operators(graph, kernels, everywhere=False, excluded=excluded | too_lossy)
    io = {*graph.inputs, *graph.outputs}  # users count on these covering all that they showed
    ranges = {x: (found.low, found.high) if x in io else found.best_range() for x, found in statistics.items()}
    seen_whole = [x for x in graph.inputs if x in statistics and statistics[x].is_whole and statistics[x].magnitude]
    whole = WholeNumbers(model, graph, [] if options.integer_only else seen_whole)
    inexact, exact = whole.divide(set() if is_trained else integer, io, options.integer_only)
    integer -= inexact
    float_io = {x for x in io if whole.carries(x) and x not in exact and x not in given}
    ranges |= {x: params.range for x, params in exact.items() if not x.constant}
    tensors = TensorParams(graph, integer, kernels, presets.tensors | exact | given, ranges, options)
    result = IntegerGraph(tensors, dtype, statistics, layer_scales, float_io).build(graph, input_type, output_type)
    tensors.check_complete()
    return result
