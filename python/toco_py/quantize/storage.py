"""Smaller weights for a model that computes in float. These passes change their graph in place."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from toco_py.ir import dtypes
from toco_py.ir.constants import Deferred
from toco_py.ir.model import Array, Graph, Operator
from toco_py.ops.activations import core_op
from toco_py.ops.indexing import Gather
from toco_py.ops.linear import Layer, MatMul
from toco_py.ops.quantization import Recode
from toco_py.quantize import scales
from toco_py.quantize.kernels import IntegerKernels

FLOAT16_MAX = 65504.0
LEAST_ELEMENTS = 1024  # smaller tensors save little, and are often the sensitive ones
LEAST_FLOAT16_ELEMENTS = 64  # below this, the operator that widens a tensor is larger than the saving

Shrinker = Callable[[Operator, int], "tuple[Array, bool] | None"]  # the stored operand, and if the kernel takes it so


def _magnitude(x: Array) -> float:
    assert x.constant is not None
    return float(np.max([np.abs(chunk.view(np.float32)).max() for chunk in x.constant.chunks()]))


def _is_weight(operator: Operator, at: int, least: int) -> bool:
    x, op = operator.inputs[at], core_op(operator)
    is_read_as_weights = isinstance(op, Layer | MatMul | Gather)
    return is_read_as_weights and x.is_constant and x.dtype == dtypes.float32 and x.static_size() >= least


def _shrink(graph: Graph, shrinker: Shrinker) -> None:
    operators: list[Operator] = []
    widened: dict[Array, Array] = {}
    for operator in graph.operators:
        for subgraph in operator.op.subgraphs:
            _shrink(subgraph, shrinker)
        inputs, after = list(operator.inputs), []
        for at, x in enumerate(inputs):
            found = shrinker(operator, at)
            if found is None:
                continue
            inputs[at], is_taken = found
            if isinstance(operator.op, Gather):  # only the rows that are read get widened
                rows = Array(inputs[at].dtype, operator.outputs[0].shape)
                rows.quantization, rows.producer = inputs[at].quantization, operator
                after.append(Operator(Recode(), [rows], operator.outputs, operator.source))
                operator.outputs = [rows]
            elif not is_taken:
                if x not in widened:
                    widened[x] = Array(*x.type, name=x.name)
                    operators.append(Operator(Recode(), [inputs[at]], [widened[x]], operator.source))
                inputs[at] = widened[x]
        operator.inputs = inputs
        operators += [operator, *after]
    graph.operators = operators


def store_as_float16(graphs: Sequence[Graph]) -> None:
    @functools.cache
    def halved(x: Array) -> Array | None:
        assert x.constant is not None
        if not 2**-12 < _magnitude(x) <= FLOAT16_MAX:  # it would overflow, or lose its precision
            return None
        return Array(dtypes.float16, x.shape, Deferred(lambda value: value.astype(np.float16), [x.constant]), x.name)

    def shrinker(operator: Operator, at: int) -> tuple[Array, bool] | None:
        if not _is_weight(operator, at, LEAST_FLOAT16_ELEMENTS) or operator.inputs[at].splat == 0:
            return None
        x = halved(operator.inputs[at])
        return (x, False) if x else None

    for graph in graphs:
        _shrink(graph, shrinker)


def store_as_int8(graphs: Sequence[Graph], kernels: IntegerKernels) -> None:
    @functools.cache
    def quantized(x: Array, per_channel: bool) -> Array | None:
        assert x.constant is not None
        quantization = scales.symmetric(x.value, per_channel)
        x.constant.release()
        return scales.stored(x, dtypes.int8, quantization) if np.isfinite(quantization.scale).all() else None

    def shrinker(operator: Operator, at: int) -> tuple[Array, bool] | None:
        is_layer = isinstance(core_op(operator), Layer)
        if not _is_weight(operator, at, LEAST_ELEMENTS) or (is_layer and at != 1) or operator.inputs[at].rank < 2:
            return None
        x = quantized(operator.inputs[at], is_layer and kernels.per_channel(operator))
        return (x, is_layer and kernels.is_hybrid(operator)) if x else None

    for graph in graphs:
        _shrink(graph, shrinker)
