"""Recurrent layers that were exported on a GPU.

cuDNN keeps all parameters in one vector. First come the matrices of each layer and direction: one for each gate on the
input, one for each gate on the state, and an LSTM's projection. Then come two biases for each gate, in the same order.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from toco_py.decompositions.recurrent import are_all_whole, before_broadcast, scan
from toco_py.errors import Unsupported
from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.converters.limits import MAX_COUNT
from toco_py.frontend.tensorflow.graph.node import Node, constant_int
from toco_py.frontend.tensorflow.graph.values import Failure, Value
from toco_py.ir import dims
from toco_py.ir.dtypes import int32
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.operands import require

GATE_COUNTS = {"rnn_relu": 1, "rnn_tanh": 1, "gru": 3, "lstm": 4}


class Weights(NamedTuple):
    """Of one layer in one direction. The matrices are [outputs, inputs], with the gates stacked."""

    kernel: Array
    recurrent: Array
    projection: Array | None
    bias: Array
    recurrent_bias: Array


def _directions(node: Node) -> int:
    return 1 + (node.str_attr("direction") == "bidirectional")


class Layout:
    """The shapes of the canonical matrices and biases, which the parameter vector joins."""

    def __init__(self, node: Node, layers: int, units: int, inputs: int) -> None:
        mode = node.attr("input_mode")
        if mode == "skip_input" or (mode == "auto_select" and inputs == units):
            raise Unsupported("its first layer has no input weights; export it with input_mode='linear_input'")
        require(0 < layers <= MAX_COUNT, f"the number of layers must be between 1 and {MAX_COUNT}")
        self.gates, directions, projected = (
            GATE_COUNTS[node.attr("rnn_mode")],
            _directions(node),
            node.attr("num_proj", 0),
        )
        outputs, self.count = projected or units, layers * directions
        self.matrices: list[tuple[int, ...]] = []
        for at in range(self.count):
            self.matrices += [(units, inputs if at < directions else outputs * directions)] * self.gates
            self.matrices += [(units, outputs)] * self.gates + [(projected, units)] * bool(projected)
        self.shapes = self.matrices + [(units,)] * (2 * self.gates * self.count)
        self.starts = [0, *itertools.accumulate(map(math.prod, self.shapes))]

    def part(self, b: Builder, params: Array, first: int, count: int = 1) -> Array:
        """`count` canonical tensors, joined along their first axis."""
        fits = params.rank == 1 and dims.may_equal(params.shape[0], self.starts[-1])
        require(fits, f"its parameters are {params}, but layers of these sizes have {self.starts[-1]}")
        rows, *columns = self.shapes[first]
        flat = b.narrow(params, 0, self.starts[first], self.starts[first + count] - self.starts[first])
        return b.reshape(flat, [rows * count, *columns])

    def weights(self, b: Builder, params: Array, index: int) -> Weights:
        each, gates = len(self.matrices) // self.count, self.gates
        first, first_bias = index * each, len(self.matrices) + index * 2 * gates
        kernel, recurrent = (self.part(b, params, at, gates) for at in (first, first + gates))
        bias, recurrent_bias = (self.part(b, params, at, gates) for at in (first_bias, first_bias + gates))
        projection = self.part(b, params, first + 2 * gates) if each > 2 * gates else None
        return Weights(kernel, recurrent, projection, bias, recurrent_bias)


def _stated_layout(node: Node, sizes: Sequence[Array]) -> Layout:
    return Layout(node, *(constant_int(size, "each of its sizes") for size in sizes[:3]))


@converts("CudnnRNNParamsSize")
def ConvertCudnnParamsSizeOperator(b: Builder, node: Node, *sizes: Array) -> Array:
    return b.constant(_stated_layout(node, sizes).starts[-1:], node.dtype("S"))


@converts("CudnnRNNCanonicalToParams", "CudnnRNNCanonicalToParamsV2")
def ConvertCudnnCanonicalToParamsOperator(b: Builder, node: Node, *inputs: Array) -> Array:
    shapes, parts = _stated_layout(node, inputs).shapes, inputs[3:]
    require(len(parts) == len(shapes), f"it needs {len(shapes)} weights and biases, not {len(parts)}")
    return b.concat([b.reshape(part, [math.prod(shape)]) for part, shape in zip(parts, shapes)], 0)


@converts("CudnnRNNParamsToCanonical", "CudnnRNNParamsToCanonicalV2")
def ConvertCudnnParamsToCanonicalOperator(b: Builder, node: Node, *inputs: Array) -> Sequence[Array]:
    layout = _stated_layout(node, inputs)
    return [layout.part(b, inputs[3], at) for at in range(len(layout.shapes))]


def _cell(b: Builder, mode: str, weights: Weights, x: Array, h: Array, cell: Array | None = None) -> list[Array]:
    """The next states. x is the input's share of the gates, with every bias that can be added to it beforehand."""
    recurrent, units = b.matmul(h, weights.recurrent, transpose_y=True), b.dim(x, 1) // GATE_COUNTS[mode]

    def gate(y: Array, index: int, count: int = 1) -> Array:
        return b.narrow(y, 1, index * units, count * units)

    if mode == "gru":
        recurrent += weights.recurrent_bias
        gates = b.sigmoid(gate(x, 0, 2) + gate(recurrent, 0, 2))
        new = b.tanh(gate(x, 2) + gate(gates, 0) * gate(recurrent, 2))
        return [gate(gates, 1) * (h - new) + new]
    x += recurrent
    if cell is None:
        return [b.tanh(x) if mode == "rnn_tanh" else b.clamp(x, 0)]
    cell = b.sigmoid(gate(x, 1)) * cell + b.sigmoid(gate(x, 0)) * b.tanh(gate(x, 2))
    h = b.sigmoid(gate(x, 3)) * b.tanh(cell)
    return [b.matmul(h, weights.projection, transpose_y=True) if weights.projection else h, cell]


def _layer(
    b: Builder, mode: str, weights: Weights, xs: Array, states: Sequence[Array], is_inside: Array | None
) -> tuple[Array, Sequence[Array]]:
    """Where `is_inside`, of [time, batch, 1], is false, the output is 0 and the states wait."""
    bias = weights.bias if mode == "gru" else weights.bias + weights.recurrent_bias

    def step(x: Array, time: Array, *now: Array) -> tuple[list[Array], list[Array]]:
        following = _cell(b, mode, weights, x, *now)
        if is_inside:
            following = [b.select(b.gather(is_inside, time), new, old) for new, old in zip(following, now)]
        return following[:1], [time + 1, *following]

    shares = b.matmul(xs, weights.kernel, transpose_y=True) + bias
    (ys,), (_, *last) = scan(b, step, shares, [b.constant(0, int32), *states], [b.dims(states[0])])
    return b.select(is_inside, ys, 0) if is_inside else ys, last


def _time_mask(b: Builder, xs: Array, lengths: Array | None) -> Array | None:
    if lengths is None or are_all_whole(lengths, xs.shape[0]):
        return None
    return b.reshape(b.range(0, b.dim(xs, 0)), [-1, 1, 1]) < b.expand_dims(b.vector(lengths), 1)


@converts("CudnnRNN", "CudnnRNNV2", "CudnnRNNV3")
def ConvertCudnnRNNOperator(
    b: Builder, node: Node, xs: Array, h: Array, cell: Array, params: Array, lengths: Array | None = None
) -> Sequence[Value]:
    mode, directions, is_time_major = node.str_attr("rnn_mode"), _directions(node), node.attr("time_major", True)
    states = [h, cell] if mode == "lstm" else [h]
    require(all(x.rank == 3 for x in (xs, *states)), "the data and the states must have rank 3")
    if not is_time_major:
        xs, *states = (b.move_axis(x, 0, 1) for x in (xs, *states))
    sizes = dims.static([states[0].shape[0], states[-1].shape[2], xs.shape[2]])
    if sizes is None:
        raise Unsupported("the numbers of layers, units and features must be known; give --input_shapes")
    count, units, features = sizes
    require(count % directions == 0, "it needs a state for each direction")
    if count > directions and node.attr("dropout") and node.attr("is_training"):
        raise Unsupported("it has dropout between its layers; export it with training=False")
    # TensorFlow documents batch-major states, but hands their memory to cuDNN, which reads it layer by layer.
    is_order_unclear = not is_time_major and count > 1 and xs.shape[1] != 1
    unclear = Unsupported("the order of several batch-major states is not defined; export it with time_major=True")
    if is_order_unclear and any(before_broadcast(x).splat is None for x in (h, cell)[: len(states)]):
        raise unclear
    layout, is_inside, finals = Layout(node, count // directions, units, features), _time_mask(b, xs, lengths), []
    for first in range(0, count, directions):
        outputs = []
        for at in range(first, first + directions):
            data, mask = (xs, is_inside) if at == first else (b.reverse(xs, 0), is_inside and b.reverse(is_inside, 0))
            initial = [b.reshape(b.pick(x, at), [b.dim(xs, 1), b.dim(x, 2)]) for x in states]
            ys, last = _layer(b, mode, layout.weights(b, params, at), data, initial, mask)
            outputs.append(b.reverse(ys, 0) if at > first else ys)
            finals.append(last)
        xs = b.concat(outputs, 2)
    axis = 0 if is_time_major else 1
    results: list[Value] = [b.stack(parts, axis) for parts in zip(*finals)]
    if is_order_unclear:
        results = [Failure.at(b.source, node.op, unclear)] * len(results)
    return [b.move_axis(xs, 0, axis), *results]
