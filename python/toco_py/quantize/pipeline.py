"""The order of the quantiser's steps."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from toco_py.errors import ConversionError, UsageError, listed
from toco_py.ir import dtypes
from toco_py.ir.constants import Constant
from toco_py.ir.dtypes import DType
from toco_py.ir.model import Array, Graph, Model, Signature
from toco_py.ops.activations import core_op
from toco_py.ops.linear import Layer
from toco_py.ops.quantization import FakeQuant
from toco_py.ops.state import AssignVariable, ReadVariable, Variable
from toco_py.options import Options
from toco_py.quantize import calibration, embeddings, regions, scales, storage
from toco_py.quantize.calibration import Call
from toco_py.quantize.equalization import equalize
from toco_py.quantize.grids import Grids
from toco_py.quantize.integer import IntegerGraph
from toco_py.quantize.kernels import IntegerKernels
from toco_py.quantize.scales import QuantParams
from toco_py.quantize.weights import Weights
from toco_py.quantize.whole_numbers import WholeNumbers
from toco_py.samples import Samples

TYPES = {"FLOAT": dtypes.float32, "INT8": dtypes.int8, "UINT8": dtypes.uint8}


def quantize(model: Model, kernels: IntegerKernels, options: Options) -> Model:
    """`model` must be fresh from a sweep, since its operators are changed."""
    is_integer = options.inference_type != "FLOAT"
    weights = Weights(signature.graph for signature in model)
    if is_integer or options.inference_input_type not in (None, "FLOAT"):
        samples = (
            None if options.calibration_data is None else Samples(options.calibration_data, model, "--calibration_data")
        )
        presets = embeddings.scale_rows(model, weights, kernels, options)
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
    graphs = [signature.graph for signature in model]
    if options.quantize_to_float16:
        storage.store_as_float16(graphs)
    elif options.post_training_quantize or is_integer:  # in an integer model: the layers inside loops
        storage.store_as_int8(graphs, weights, kernels)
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
    _round_trained_weights(graph)
    integer = set() if dtype == dtypes.float32 else regions.integer_operators(graph, kernels, options.integer_only)
    given = _input_grids(signature, dtype if input_type == dtypes.float32 else input_type, options)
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
            equalize(graph, integer - shared, samples.of(signature), options.progress)
        read = [*graph.inputs, *graph.outputs, *(x for o in integer for x in (*o.inputs, *o.outputs))]
        layer_inputs = {operator.inputs[0] for operator in integer if isinstance(core_op(operator), Layer)}
        arrays = [x for x in read if regions.is_real(x) and not x.constant]
        if arrays:
            statistics = calibration.collect(_runs(signature, model, samples), arrays, layer_inputs, options.progress)
        if not options.integer_only and (too_lossy := regions.too_lossy(graph, integer, kernels, statistics)):
            integer &= regions.integer_operators(graph, kernels, everywhere=False, excluded=excluded | too_lossy)
    ends = {*graph.inputs, *graph.outputs}  # users count on these covering all that they showed
    ranges = {x: (found.low, found.high) if x in ends else found.best_range() for x, found in statistics.items()}
    seen_whole = [x for x in graph.inputs if x in statistics and statistics[x].is_whole and statistics[x].magnitude]
    whole = WholeNumbers(model, graph, [] if options.integer_only else seen_whole)
    inexact, exact = whole.divide(set() if is_trained else integer, ends, options.integer_only)
    integer -= inexact
    float_ends = {x for x in ends if whole.carries(x) and x not in exact and x not in given}
    ranges |= {x: grid.ends for x, grid in exact.items() if not x.constant}
    grids = Grids(graph, integer, kernels, presets.grids | exact | given, ranges, options)
    result = IntegerGraph(grids, dtype, statistics, layer_scales, float_ends).build(graph, input_type, output_type)
    grids.check_complete()
    return result


def _runs(signature: Signature, model: Model, samples: Samples) -> Iterator[Iterator[Call]]:
    """The signature's own samples; then the same, in turns with each other signature that assigns what it reads."""

    def calls(of: Signature) -> Iterator[Call]:
        return ((of.graph, sample) for sample in (samples.of(of) if of.graph.inputs else [[]]))

    def variables(of: Signature, kind: Any) -> set[Variable]:
        return {operator.op.variable for operator in of.graph.walk() if type(operator.op) is kind}

    yield calls(signature)
    for other in model:
        if other is not signature and variables(other, AssignVariable) & variables(signature, ReadVariable):
            turns = itertools.zip_longest(calls(other), calls(signature))
            yield filter(None, itertools.chain.from_iterable(turns))


def _round_trained_weights(graph: Graph) -> None:
    """Their FakeQuant has kept rewrites away until now."""
    rounded: dict[Array, Array] = {}
    operators = []
    for operator in graph.operators:
        operator.inputs = [rounded.get(x, x) for x in operator.inputs]
        if isinstance(operator.op, FakeQuant) and (x := operator.inputs[0]).constant:
            value = np.asarray(operator.op.evaluate(x.value), np.float32)
            rounded[operator.outputs[0]] = Array(*x.type, Constant(value), operator.outputs[0].name)
        else:
            operators.append(operator)
    graph.operators, graph.outputs = operators, [rounded.get(y, y) for y in graph.outputs]


def _input_grids(signature: Signature, dtype: DType, options: Options) -> dict[Array, QuantParams]:
    """real = (stored - mean) / deviation. A float model that takes bytes has a mean of 0 and a deviation of 1."""
    if not options.mean_values and not options.std_values and options.inference_type != "FLOAT":
        return {}
    inputs, names = signature.graph.inputs, signature.input_names
    count = len(options.mean_values or options.std_values or inputs)
    if count != len(inputs):
        raise UsageError(f"--mean_values and --std_values need one number for each of the inputs {listed(names)}.")
    grids = {}
    means: Any = options.mean_values or [0] * count
    for x, name, mean, deviation in zip(inputs, names, means, options.std_values or [1] * count):
        if not regions.is_real(x):
            if (mean, deviation) != (0, 1):
                raise UsageError(f"the input {name!r} is not float, so its mean must be 0 and its deviation 1.")
            continue
        # A mean that int8 cannot hold describes pixels of 0 to 255, which int8 stores less 128.
        below = int(np.floor(mean + 0.5)) + (128 if dtype == dtypes.int8 and mean <= 127 else 0)
        if not 0 <= below <= 255:
            raise UsageError(f"the mean {mean} of the input {name!r} is outside what {dtype} can store.")
        grids[x] = QuantParams(float(np.float32(1 / deviation)), below)
    return grids
