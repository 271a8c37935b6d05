"""Embedding tables in a model that may not compute in float."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from toco_py.ir import dtypes
from toco_py.ir.constants import Constant
from toco_py.ir.model import Array, Model, Operator, Quantization
from toco_py.ops.activations import core_op
from toco_py.ops.builder_core import deferred
from toco_py.ops.elementwise import Div, Mul
from toco_py.ops.indexing import Gather
from toco_py.ops.linear import Dense
from toco_py.options import Options
from toco_py.quantize import scales
from toco_py.quantize.kernels import IntegerKernels
from toco_py.quantize.scales import QuantParams
from toco_py.quantize.weights import Weights

LEVELS = QuantParams(1.0, 128)


class Presets(NamedTuple):
    """Scales that are settled beforehand, so that a lookup and a layer store a shared table as the same bytes."""

    grids: dict[Array, QuantParams]
    layers: dict[Array, Quantization]


def scale_rows(model: Model, weights: Weights, kernels: IntegerKernels, options: Options) -> Presets:
    """Turns each lookup, in place, into one of int8 levels times one of the rows' scales, which have 8 bits too."""
    presets = Presets({}, {})
    if not options.integer_only or options.inference_type != "INT8" or options.calibration_data is None:
        return presets
    layers = [o for signature in model for o in signature.graph.operators if isinstance(core_op(o), Dense)]
    for graph in (signature.graph for signature in model):
        operators = []
        for operator in graph.operators:
            operators += _scaled_lookup(operator, layers, weights, kernels, presets) or [operator]
        graph.operators = operators
    return presets


def _scaled_lookup(
    lookup: Operator, layers: list[Operator], weights: Weights, kernels: IntegerKernels, presets: Presets
) -> list[Operator] | None:
    op = lookup.op
    if not isinstance(op, Gather) or op.batch_dims:
        return None
    (table, indices), (y,) = lookup.inputs, lookup.outputs
    if not table.constant or table.dtype != dtypes.float32 or table not in weights:
        return None
    steps = scales.symmetric(table.value, op.axis).scale
    if not np.isfinite(steps).all():
        return None
    tied = [layer for layer in layers if weights.table_behind(layer.inputs[1]) is table]
    if not all(op.axis == 0 and kernels.per_channel(layer, False) for layer in tied):
        whole_table = scales.symmetric(table.value, None)
        presets.grids[table] = QuantParams(float(whole_table.scale[0]), 128)
        presets.layers.update({layer.inputs[1]: whole_table for layer in tied})
        return None
    grid = QuantParams.covering(0, float(steps.max()))
    steps = np.ceil(steps / grid.step).clip(1, 255) * np.float32(grid.step)
    presets.layers.update({layer.inputs[1]: Quantization(steps, np.zeros(len(steps), int), 1) for layer in tied})
    steps = steps.reshape([-1 if axis == op.axis else 1 for axis in range(table.rank)])
    all_steps = Array(steps.dtype, steps.shape, Constant(steps))
    levels = deferred(Div(), [table, all_steps])
    presets.grids.update({levels: LEVELS, all_steps: grid})
    rows, row_steps = Array(*y.type), Array(*op.infer(all_steps, indices))
    return [
        Operator(op, [levels, indices], [rows], lookup.source),
        Operator(op, [all_steps, indices], [row_steps], lookup.source),
        Operator(Mul(), [rows, row_steps], [y], lookup.source),
    ]
