"""Smaller weights for a model that computes in float."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from toco_py.ir import dtypes
from toco_py.ir.constants import Deferred
from toco_py.ir.model import Array, Graph, Model, Operator
from toco_py.ops.activations import core_op
from toco_py.ops.elementwise import Mul
from toco_py.ops.indexing import Gather
from toco_py.ops.linear import Layer, MatMul
from toco_py.ops.quantization import Requantize
from toco_py.passes.editor import Editor, constant
from toco_py.passes.rewriter import each_graph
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


def _is_candidate(operator: Operator, at: int, min_size: int) -> bool:
    x, op = operator.inputs[at], core_op(operator)
    is_read_as_weights = isinstance(op, Layer | MatMul | Gather)
    return is_read_as_weights and x.is_constant and x.dtype == dtypes.float32 and x.static_size() >= min_size


class _Shrink(Editor):
    def __init__(self, graph: Graph, shrinker: Shrinker) -> None:
        super().__init__(graph)
        self.shrinker = shrinker
        self.widened: dict[Array, Array] = {}

    def edit(self, subgraph: Graph) -> Graph:
        return _Shrink(subgraph, self.shrinker).run()

    def visit(self, operator: Operator) -> Sequence[Array]:
        if operator.op.subgraphs:
            return super().visit(operator)
        if lookup := operator.of(Gather):
            found = self.shrinker(operator, 0)
            return [self.widened_lookup(lookup, found[0])] if found else super().visit(operator)
        inputs = [self.operand(operator, at) for at in range(len(operator.inputs))]
        return self.add(operator.op, inputs, operator.outputs)

    def operand(self, operator: Operator, at: int) -> Array:
        x = operator.inputs[at]
        stored, is_taken = self.shrinker(operator, at) or (x, True)
        if not is_taken and x not in self.widened:
            self.widened[x] = self.emit(Requantize(), stored, like=x)
        return stored if is_taken else self.widened[x]

    def widened_lookup(self, lookup: Operator[Gather], table: Array) -> Array:
        """Only the rows that are read get widened. Their scales are looked up too, which every runtime can do."""
        op, indices, (y,) = lookup.op, lookup.inputs[1], lookup.outputs
        rows, own = Array(table.dtype, y.shape), table.quantization
        if own is None or own.axis is None:
            rows.quantization = own
            return self.emit(Requantize(), self.emit(op, table, indices, like=rows), like=y)
        levels = Array(*table.type, table.constant, table.name)
        levels.quantization = rows.quantization = scales.WHOLE_NUMBERS
        widened = self.emit(Requantize(), self.emit(op, levels, indices, like=rows), like=Array(*y.type))
        row_scales = own.scale.reshape([-1 if axis == op.axis else 1 for axis in range(table.rank)])
        return self.emit(Mul(), widened, self.emit(op, constant(row_scales, dtypes.float32), indices), like=y)


def store_as_float16(model: Model) -> Model:
    weights = Weights(signature.graph for signature in model)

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

    return each_graph(model, lambda graph: _Shrink(graph, shrinker).run())


def store_as_int8(model: Model, weights: Weights, kernels: IntegerKernels) -> Model:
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
            stored = quantized(x, op.axis) if row_size(x, op) >= MIN_ROW_SIZE and not op.batch_dims else None
        else:
            axis = x.rank - 1 if isinstance(op, Layer) and kernels.per_channel(operator, True) else None
            if (rows := weights.tied_axis(x)) not in (None, axis) and kernels.widens_per_channel:
                axis, is_hybrid = rows, False  # the same bytes as the lookup reads
            stored = quantized(x, axis)
        return (stored, is_hybrid) if stored else None

    return each_graph(model, lambda graph: _Shrink(graph, shrinker).run())
