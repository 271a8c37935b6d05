"""Smaller weights for a model that computes in float."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Collection, Sequence

import numpy as np

from toco_py.ir import dtypes
from toco_py.ir.constants import Deferred
from toco_py.ir.model import Array, Graph, Model, Operator
from toco_py.ops.activations import core_op
from toco_py.ops.elementwise import Cast, Mul
from toco_py.ops.indexing import Gather
from toco_py.ops.linear import Conv, Dense, Layer, MatMul
from toco_py.ops.quantization import QuantizedLookup, Requantize
from toco_py.ops.shapes import Reshape, Shape
from toco_py.ops.slicing import Concat
from toco_py.passes.editor import Editor, constant
from toco_py.passes.rewriter import each_graph
from toco_py.quantize import scales
from toco_py.quantize.kernels import IntegerKernels, Sizes
from toco_py.quantize.schemes import Scheme
from toco_py.quantize.settings import Settings
from toco_py.quantize.weights import Weights, row_size

MIN_ELEMENTS = 1024  # smaller tensors save little, and are often the sensitive ones
MIN_FLOAT16_ELEMENTS = 64  # below this, the operator that widens a tensor is larger than the saving
MIN_ROW_SIZE = 4  # a shorter row saves next to nothing once it has a scale of its own
OPEN_SIZE = 32  # stands for an open size other than the batch, where no samples tell
MAX_SLOWDOWN, NEGLIGIBLE_TIME = 1.1, 2000  # against float; the second is in nanoseconds
# Without samples, data is quantised on each call only where that is this much faster.
MIN_DYNAMIC_SPEEDUP = 1.5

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
        if own is not None and own.bits == 4:
            return self.int4_lookup(table, indices, y)
        if own is None or own.axis is None:
            rows.quantization = own
            return self.emit(Requantize(), self.emit(op, table, indices, like=rows), like=y)
        levels = Array(*table.type, table.constant, table.name)
        levels.quantization = rows.quantization = scales.WHOLE_NUMBERS
        widened = self.emit(Requantize(), self.emit(op, levels, indices, like=rows), like=Array(*y.type))
        row_scales = own.scale.reshape([-1 if axis == op.axis else 1 for axis in range(table.rank)])
        return self.emit(Mul(), widened, self.emit(op, constant(row_scales, dtypes.float32), indices), like=y)

    def int4_lookup(self, table: Array, indices: Array, y: Array) -> Array:
        """Its kernel takes a vector of int32."""
        flat = indices if indices.dtype == dtypes.int32 else self.emit(Cast(dtypes.int32), indices)
        if indices.rank == 1:
            return self.emit(QuantizedLookup(), table, flat, like=y)
        flat = self.emit(Reshape(), flat, constant([-1]), like=Array(dtypes.int32, (indices.size,)))
        if y.is_static:
            shape = constant(y.static_shape)
        else:
            shape = self.emit(Concat(0), self.emit(Shape(), indices), constant(table.static_shape[1:]))
        return self.emit(Reshape(), self.emit(QuantizedLookup(), table, flat), shape, like=y)


def halved(x: Array) -> Array | None:
    """A constant as float16, unless it would overflow or lose its precision."""
    assert x.constant is not None
    if not 2**-12 < _magnitude(x) <= scales.FLOAT16_MAX:
        return None
    return Array(dtypes.float16, x.shape, Deferred(lambda value: value.astype(np.float16), [x.constant]), x.name)


def store_as_float16(model: Model, kept: Collection[str] = ()) -> Model:
    weights = Weights(signature.graph for signature in model)

    @functools.cache
    def stored(x: Array) -> Array | None:
        return halved(x) if x in weights or (_magnitude(x) <= 2048 and weights.is_whole(x)) else None

    def shrinker(operator: Operator, at: int) -> tuple[Array, bool] | None:
        if not _is_candidate(operator, at, MIN_FLOAT16_ELEMENTS) or operator.inputs[at].splat == 0:
            return None
        x = None if operator.source in kept else stored(operator.inputs[at])
        return (x, False) if x else None

    return each_graph(model, lambda graph: _Shrink(graph, shrinker).run())


def weight_schemes(layer: Operator, weights: Array, kernels: IntegerKernels, sizes: Sizes) -> list[Scheme]:
    """How a layer with float data may read these integer weights. One that is slower than float is a last resort."""
    own = weights.quantization
    assert own is not None
    is_int8, has_one_scale = weights.dtype == dtypes.int8, own.axis is None
    is_int8 &= own.bits == 8 or kernels.takes_int4(layer, True)
    possible = {
        Scheme.DYNAMIC: is_int8 and kernels.is_hybrid(layer) and (has_one_scale or kernels.per_channel(layer, True)),
        Scheme.WEIGHTS: own.bits == 8 and (has_one_scale or kernels.widens_per_channel),
    }
    times = {
        each: kernels.time(layer, each, sizes) for each in possible if possible[each] and each in kernels.fallbacks
    }
    limit = kernels.time(layer, Scheme.FLOAT, sizes) * MAX_SLOWDOWN + NEGLIGIBLE_TIME
    return [each for each in times if times[each] <= limit] or sorted(times, key=times.__getitem__)[:1]


def _typical_size(x: Array) -> float:
    return math.prod(size if isinstance(size, int) else OPEN_SIZE if axis else 1 for axis, size in enumerate(x.shape))


def _is_dynamic(layer: Operator, weights: Array, kernels: IntegerKernels) -> bool:
    """Without samples. Around depthwise convolutions, channels differ too much in size to share one scale."""
    schemes = weight_schemes(layer, weights, kernels, _typical_size)
    if len(schemes) < 2 or isinstance(core_op(layer), Dense):
        return Scheme.DYNAMIC in schemes
    dynamic, widened = (kernels.time(layer, each, _typical_size) for each in (Scheme.DYNAMIC, Scheme.WEIGHTS))
    return dynamic * MIN_DYNAMIC_SPEEDUP < widened and not _follows_depthwise(layer.inputs[0])


def _follows_depthwise(x: Array) -> bool:
    """Whether a depthwise convolution is among the nearest layers before x."""
    pending, seen = [x], {x}
    while pending and len(seen) < 32:
        if (producer := pending.pop().producer) is None:
            continue
        op = core_op(producer)
        if isinstance(op, Conv) and op.groups > 1 and producer.inputs[1].shape[-2] == 1:
            return True
        if not isinstance(op, Layer):
            pending += set(producer.inputs) - seen
            seen.update(producer.inputs)
    return False


def store_as_integers(model: Model, settings: Settings) -> Model:
    """Each weight goes to its nearest level."""
    kernels, weights = settings.kernels, settings.weights

    @functools.cache
    def quantized(x: Array, axis: int | None, bits: int = 8) -> Array | None:
        assert x.constant is not None
        quantization = settings.int4_scales(x.value, axis) if bits == 4 else scales.symmetric(x.value, axis)
        x.constant.release()
        return scales.stored(x, dtypes.int8, quantization) if np.isfinite(quantization.scale).all() else None

    @functools.cache
    def lossless(x: Array) -> Array | None:
        return scales.stored(x, dtypes.int8, scales.WHOLE_NUMBERS) if weights.fits_int8(x) else None

    def shrinker(operator: Operator, at: int) -> tuple[Array, bool] | None:
        x, op = operator.inputs[at], core_op(operator)
        if not _is_candidate(operator, at, MIN_ELEMENTS) or (isinstance(op, Layer) and at != 1) or x.rank < 2:
            return None
        if operator.source in settings.kept:
            return None
        is_dynamic = False
        if x not in weights:  # a hybrid kernel would round the data too
            stored = lossless(x)
        elif isinstance(op, Gather):
            is_wide = row_size(x, op) >= MIN_ROW_SIZE and not op.batch_dims
            axis = None if settings.options.per_tensor else op.axis
            stored = quantized(x, axis, settings.weight_bits(operator, True)) if is_wide else None
        else:
            axis = x.rank - 1 if isinstance(op, Layer) and kernels.per_channel(operator, True) else None
            rows = None if settings.options.per_tensor else weights.tied_axis(x)
            if rows not in (None, axis) and kernels.widens_per_channel:
                stored = quantized(x, rows)  # the same bytes as the lookup reads
            elif isinstance(op, Layer):
                stored = quantized(x, axis, settings.weight_bits(operator, True))
                is_dynamic = stored is not None and _is_dynamic(operator, stored, kernels)
            else:
                stored = quantized(x, axis)
        can_read = is_dynamic or isinstance(op, Gather) or Scheme.WEIGHTS in kernels.fallbacks
        return (stored, is_dynamic) if stored and can_read else None

    return each_graph(model, lambda graph: _Shrink(graph, shrinker).run())
