"""Smaller weights for a model that computes in float. These passes change their graph in place."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from toco_py.ir import dtypes
from toco_py.ir.constants import Constant, Deferred
from toco_py.ir.model import Array, Graph, Operator
from toco_py.ops.activations import core_op
from toco_py.ops.elementwise import Mul
from toco_py.ops.indexing import Gather
from toco_py.ops.linear import Layer, MatMul
from toco_py.ops.quantization import Requantize
from toco_py.quantize import scales
from toco_py.quantize.kernels import IntegerKernels
from toco_py.quantize.weights import Weights, row_size

FLOAT16_MAX = 65504.0
MIN_ELEMENTS = 1024  # smaller tensors save little, and are often the sensitive ones
MIN_FLOAT16_ELEMENTS = 64  # below this, the operator that widens a tensor is larger than the saving
MIN_ROW_SIZE = 4  # a shorter row saves next to nothing once it has a scale of its own

Shrinker = Callable[[Operator, int], "tuple[Array, bool] | None"]  # the stored operand, and if the kernel takes it so


def _magnitude(x: Array) -> float:
    assert x.constant is not None
    return float(np.max([np.abs(chunk.view(np.float32)).max() for chunk in x.constant.chunks()]))


def _is_candidate(operator: Operator, at: int, least: int) -> bool:
    x, op = operator.inputs[at], core_op(operator)
    is_read_as_weights = isinstance(op, Layer | MatMul | Gather)
    return is_read_as_weights and x.is_constant and x.dtype == dtypes.float32 and x.static_size() >= least


def _widened_lookup(lookup: Operator, table: Array) -> list[Operator]:
    """Only the rows that are read get widened. Their scales are looked up too, which every runtime can do."""
    op, indices, (y,), source = lookup.op, lookup.inputs[1], lookup.outputs, lookup.source
    rows, own = Array(table.dtype, y.shape), table.quantization
    if own is None or own.axis is None:
        rows.quantization = own
        return [Operator(op, [table, indices], [rows], source), Operator(Requantize(), [rows], [y], source)]
    levels, widened = Array(*table.type, table.constant, table.name), Array(*y.type)
    levels.quantization = rows.quantization = scales.WHOLE_NUMBERS
    steps = own.scale.reshape([-1 if axis == op.axis else 1 for axis in range(table.rank)])
    all_steps = Array(steps.dtype, steps.shape, Constant(steps))
    row_steps = Array(*op.infer(all_steps, indices))
    return [
        Operator(op, [levels, indices], [rows], source),
        Operator(Requantize(), [rows], [widened], source),
        Operator(op, [all_steps, indices], [row_steps], source),
        Operator(Mul(), [widened, row_steps], [y], source),
    ]


def _shrink(graph: Graph, shrinker: Shrinker) -> None:
    operators: list[Operator] = []
    widened: dict[Array, Array] = {}
    for operator in graph.operators:
        for subgraph in operator.op.subgraphs:
            _shrink(subgraph, shrinker)
        if isinstance(operator.op, Gather):
            found = shrinker(operator, 0)
            operators += _widened_lookup(operator, found[0]) if found else [operator]
            continue
        inputs = list(operator.inputs)
        for at, x in enumerate(inputs):
            if (found := shrinker(operator, at)) is None:
                continue
            inputs[at], is_taken = found
            if not is_taken:
                if x not in widened:
                    widened[x] = Array(*x.type, name=x.name)
                    operators.append(Operator(Requantize(), [inputs[at]], [widened[x]], operator.source))
                inputs[at] = widened[x]
        operator.inputs = inputs
        operators.append(operator)
    graph.operators = operators


def store_as_float16(graphs: Sequence[Graph]) -> None:
    weights = Weights(graphs)

    @functools.cache
    def halved(x: Array) -> Array | None:
        assert x.constant is not None
        if not 2**-12 < (magnitude := _magnitude(x)) <= FLOAT16_MAX:  # it would overflow, or lose its precision
            return None
        if x not in weights and not (magnitude <= 2048 and weights.is_whole(x)):
            return None
        return Array(dtypes.float16, x.shape, Deferred(lambda value: value.astype(np.float16), [x.constant]), x.name)

    def shrinker(operator: Operator, at: int) -> tuple[Array, bool] | None:
        if not _is_candidate(operator, at, MIN_FLOAT16_ELEMENTS) or operator.inputs[at].splat == 0:
            return None
        x = halved(operator.inputs[at])
        return (x, False) if x else None

    for graph in graphs:
        _shrink(graph, shrinker)


def store_as_int8(graphs: Sequence[Graph], weights: Weights, kernels: IntegerKernels) -> None:
    @functools.cache
    def quantized(x: Array, axis: int | None) -> Array | None:
        assert x.constant is not None
        quantization = scales.symmetric(x.value, axis)
        x.constant.release()
        return scales.stored(x, dtypes.int8, quantization) if np.isfinite(quantization.scale).all() else None

    @functools.cache
    def lossless(x: Array) -> Array | None:
        return scales.stored(x, dtypes.int8, scales.WHOLE_NUMBERS) if weights.fits_int8(x) else None

    def shrinker(operator: Operator, at: int) -> tuple[Array, bool] | None:
        x, op = operator.inputs[at], core_op(operator)
        if not _is_candidate(operator, at, MIN_ELEMENTS) or (isinstance(op, Layer) and at != 1) or x.rank < 2:
            return None
        is_hybrid = isinstance(op, Layer) and kernels.is_hybrid(operator)
        if x not in weights:  # a hybrid kernel would round the data too
            stored, is_hybrid = lossless(x), False
        elif isinstance(op, Gather):
            stored = quantized(x, op.axis) if row_size(operator) >= MIN_ROW_SIZE and not op.batch_dims else None
        else:
            axis = x.rank - 1 if isinstance(op, Layer) and kernels.per_channel(operator, True) else None
            if (rows := weights.tied_axis(x)) not in (None, axis) and kernels.widens_per_channel:
                axis, is_hybrid = rows, False  # the same bytes as the lookup reads
            stored = quantized(x, axis)
        return (stored, is_hybrid) if stored else None

    for graph in graphs:
        _shrink(graph, shrinker)
