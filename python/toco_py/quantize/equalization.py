"""Cross-layer equalisation: weak channels are scaled up by one layer and down by the next, to use more of 8 bits."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from toco_py.ir.constants import Constant
from toco_py.ir.model import Array, Graph, Operator
from toco_py.ops.activations import Clamp, LeakyRelu, PRelu, core_op
from toco_py.ops.builder_core import deferred
from toco_py.ops.elementwise import Add, Mul, Sub
from toco_py.ops.image import Pool, Resize
from toco_py.ops.linear import Conv, Layer
from toco_py.ops.reductions import Mean
from toco_py.ops.slicing import Pad
from toco_py.passes.editor import Editor
from toco_py.quantize.calibration import run_calls
from toco_py.quantize.kernels import clamp_of

# A channel goes halfway, in ratio, to the strongest one: the other half is room for data that calibration did not see.
STRENGTH = 0.5
MAX_FACTOR = 8.0
MAX_SAMPLES = 8  # it takes a pass of its own
MIN_POSITIONS = 1024  # a channel seen fewer times may be quiet by chance, as one that detects a class is


def _scaled_operands(operator: Operator) -> Sequence[Array]:
    """The operands whose channels, scaled by positive factors, scale the output's alike."""
    op, x = core_op(operator), operator.inputs[0]
    if isinstance(op, Add | Sub):
        y = operator.inputs[1]
        return [x, y] if x.shape[-1:] == y.shape[-1:] and not x.constant and not y.constant else []
    if isinstance(op, Pad):
        return [x] if operator.inputs[2].splat == 0 and operator.outputs[0].shape[-1] == x.shape[-1] else []
    if isinstance(op, Mean):
        return [] if x.rank - 1 in op.axes else [x]
    return [x] if isinstance(op, Pool | Resize | Clamp | LeakyRelu | PRelu) else []


def _groups(graph: Graph, integer: set[Operator]) -> list[list[Array]]:
    """Tensors that must be scaled together, and that only layers write and finally read."""
    group_of: dict[Array, list[Array]] = {}
    fixed = set(graph.outputs)
    for operator in graph.operators:
        is_layer = operator in integer and isinstance(core_op(operator), Layer)
        scaled = _scaled_operands(operator) if operator in integer else []
        fixed.update(x for at, x in enumerate(operator.inputs) if x not in scaled and not (is_layer and at == 0))
        if not is_layer and not scaled:
            continue
        y, clamp = operator.outputs[0], clamp_of(operator)
        if any(x not in group_of for x in scaled) or (clamp and clamp.low != 0) or not isinstance(y.shape[-1], int):
            fixed.update(scaled)
            continue
        parts = sorted([[y], *{id(group_of[x]): group_of[x] for x in scaled}.values()], key=len)
        group = parts.pop()
        for part in parts:
            group += part
            group_of.update(dict.fromkeys(part, group))
        group_of[y] = group
    return [group for group in {id(g): g for g in group_of.values()}.values() if fixed.isdisjoint(group)]


def equalize(graph: Graph, integer: set[Operator], samples: Iterable[Sequence[np.ndarray]], show: bool) -> Graph:
    """The result has the same operators in the same order."""
    groups = _groups(graph, integer)
    peaks = {x: np.zeros((), np.float32) for group in groups for x in group}
    positions = dict.fromkeys(peaks, 0)

    def observe(x: Array, value: np.ndarray) -> None:
        if x in peaks:
            peaks[x] = np.maximum(peaks[x], _channel_peaks(value))
            positions[x] += math.prod(value.shape[:-1])

    if groups:
        calls = ((graph, sample) for sample in itertools.islice(samples, MAX_SAMPLES))
        run_calls(calls, observe, "equalising" if show else "")
    scaled: dict[Array, np.ndarray] = {}
    for group in groups:
        if max(positions[x] for x in group) < MIN_POSITIONS:
            continue
        with np.errstate(all="ignore"):
            shares = np.max([peaks[x] / max(peaks[x].max(), 1e-30) for x in group], 0)
            factors = np.where(shares > 0, np.minimum(shares**-STRENGTH, MAX_FACTOR), 1).astype(np.float32)
        # ReLU6 does not scale, but no channel rises past the strongest, so none is cut where it was not before.
        if not math.isfinite(shares.sum()) or factors.max() < 1.05:
            continue
        scaled.update(dict.fromkeys(group, factors))
    return _ChannelScaler(graph, scaled).run() if scaled else graph


class _ChannelScaler(Editor):
    """Scales tensors by changing the weights of the layers that write and read them."""

    def __init__(self, graph: Graph, factors: Mapping[Array, np.ndarray]) -> None:
        super().__init__(graph)
        self.factors = factors

    def visit(self, operator: Operator) -> Sequence[Array]:
        inputs = list(operator.inputs)
        if isinstance(core_op(operator), Layer):
            if (factors := self.factors.get(inputs[0])) is not None:
                inputs[1] = _times(inputs[1], per_input_channel(operator, 1 / factors))
            if (factors := self.factors.get(operator.outputs[0])) is not None:
                inputs[1:3] = _times(inputs[1], factors), _times(inputs[2], factors)
        outputs = self.add(operator.op, inputs, operator.outputs)
        for y, copy in zip(operator.outputs, outputs):
            if y in self.factors:
                copy.name = ""  # it no longer equals TensorFlow's tensor
        return outputs


def _channel_peaks(value: np.ndarray) -> np.ndarray:
    """One leading axis at a time, since NumPy is slow to reduce over short rows."""
    peaks: np.ndarray = np.abs(value)
    while peaks.ndim > 1:
        peaks = peaks[0] if len(peaks) == 1 else peaks.max(0, initial=0)
    return peaks


def per_input_channel(layer: Operator, values: np.ndarray) -> np.ndarray:
    """A value for each channel of a layer's data, arranged to broadcast against its weights."""
    op = core_op(layer)
    groups = op.groups if isinstance(op, Conv) else 1
    by_group = values.reshape(groups, -1).T
    return np.repeat(by_group, 1 if groups == 1 else layer.inputs[1].static_shape[-1] // groups, 1)


def _times(x: Array, factors: np.ndarray) -> Array:
    return deferred(Mul(), [x, Array(x.dtype, factors.shape, Constant(factors))])
