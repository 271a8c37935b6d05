"""Embedding tables in a model that may not compute in float."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from toco_py.ir import dtypes
from toco_py.ir.model import Array, Graph, Model, Operator, Quantization
from toco_py.ops.activations import core_op
from toco_py.ops.builder_core import deferred
from toco_py.ops.elementwise import Div, Mul
from toco_py.ops.indexing import Gather
from toco_py.ops.linear import Dense
from toco_py.options import Options
from toco_py.passes.editor import Editor, constant
from toco_py.passes.rewriter import each_graph
from toco_py.quantize import scales
from toco_py.quantize.kernels import IntegerKernels
from toco_py.quantize.scales import QuantParams
from toco_py.quantize.weights import Weights

LEVELS = QuantParams(1.0, 128)


class Presets(NamedTuple):
    """Scales that are settled beforehand, so that a lookup and a layer store a shared table as the same bytes."""

    tensors: dict[Array, QuantParams]
    layers: dict[Array, Quantization]


def scale_rows(model: Model, weights: Weights, kernels: IntegerKernels, options: Options) -> tuple[Model, Presets]:
    """Turns each lookup into one of int8 levels times one of the rows' scales, which have 8 bits too."""
    presets = Presets({}, {})
    if not options.integer_only or options.inference_type != "INT8" or options.calibration_data is None:
        return model, presets
    layers = [o for signature in model for o in signature.graph.operators if isinstance(core_op(o), Dense)]

    class RowScaler(Editor):
        def edit(self, subgraph: Graph) -> Graph:
            return subgraph

        def visit(self, operator: Operator) -> Sequence[Array]:
            lookup = operator.of(Gather)
            rows = _scaled_lookup(self, lookup, layers, weights, kernels, presets) if lookup else None
            return [rows] if rows else super().visit(operator)

    return each_graph(model, lambda graph: RowScaler(graph).run()), presets


def _scaled_lookup(
    editor: Editor,
    lookup: Operator[Gather],
    layers: list[Operator],
    weights: Weights,
    kernels: IntegerKernels,
    presets: Presets,
) -> Array | None:
    op, (table, indices), (y,) = lookup.op, lookup.inputs, lookup.outputs
    if op.batch_dims or not table.constant or table.dtype != dtypes.float32 or table not in weights:
        return None
    steps = scales.symmetric(table.value, op.axis).scale
    if not np.isfinite(steps).all():
        return None
    tied = [layer for layer in layers if weights.table_behind(layer.inputs[1]) is table]
    if not all(op.axis == 0 and kernels.per_channel(layer, False) for layer in tied):
        whole_table = scales.symmetric(table.value, None)
        presets.tensors[table] = QuantParams(float(whole_table.scale[0]), 128)
        presets.layers.update({layer.inputs[1]: whole_table for layer in tied})
        return None
    params = QuantParams.covering(0, float(steps.max()))
    steps = np.ceil(steps / params.scale).clip(1, 255) * np.float32(params.scale)
    presets.layers.update({layer.inputs[1]: Quantization(steps, np.zeros(len(steps), int), 1) for layer in tied})
    row_scales = constant(steps.reshape([-1 if axis == op.axis else 1 for axis in range(table.rank)]), dtypes.float32)
    levels = deferred(Div(), [table, row_scales])
    presets.tensors.update({levels: LEVELS, row_scales: params})
    rows = editor.emit(op, levels, indices, like=Array(*y.type))
    return editor.emit(Mul(), rows, editor.emit(op, row_scales, indices), like=y)
