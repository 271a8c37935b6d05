"""Fused recurrent cells and layers, and reversing sequences."""

from __future__ import annotations

from collections.abc import Sequence

from toco_py.decompositions.recurrent import are_all_whole, scan
from toco_py.errors import Unsupported
from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.frontend.tensorflow.graph.values import Failure, Value
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.operands import normalize_axis, require
from toco_py.ops.sequences import SequenceLstm, SequenceRnn, Svdf
from toco_py.ops.state import AssignVariable, ReadVariable, Variable


@converts("ReverseSequence")
def ConvertReverseSequenceOperator(b: Builder, node: Node, x: Array, lengths: Array) -> Array:
    batch, time = (normalize_axis(node.attr(name), x.rank) for name in ("batch_dim", "seq_dim"))
    require(batch != time and lengths.rank == 1, "it needs two different axes and a vector of lengths")
    if are_all_whole(lengths, x.shape[time]):
        return b.reverse(x, time)
    perm = [batch, time, *(axis for axis in range(x.rank) if axis not in (batch, time))]
    steps, lengths = b.range(0, b.dim(x, time)), b.expand_dims(b.vector(lengths), 1)
    sources = b.select(steps < lengths, lengths - 1 - steps, steps)
    return b.transpose(b.gather(b.transpose(x, perm), sources, axis=1, batch_dims=1), map(perm.index, range(x.rank)))


def _lstm_step(b: Builder, node: Node, x: Array, cell: Array, h: Array, weights: Sequence[Array]) -> list[Array]:
    """The input gate, cell, forget gate, output gate, cell input, squashed cell and output."""
    kernel, input_peephole, forget_peephole, output_peephole, bias = weights
    gates, units = b.matmul(b.concat([x, h], 1), kernel) + bias, b.dim(bias, 0) // 4
    i, new, f, o = (b.narrow(gates, 1, index * units, units) for index in range(4))
    if node.op == "BlockLSTMV2":
        new, f = f, new
    f = f + node.attr("forget_bias", 0.0)
    has_peepholes = node.attr("use_peephole")
    if has_peepholes:
        i, f = i + cell * input_peephole, f + cell * forget_peephole
    i, f, new = b.sigmoid(i), b.sigmoid(f), b.tanh(new)
    cell = new * i + cell * f
    if (limit := node.attr("cell_clip")) > 0:
        cell = b.clamp(cell, -limit, limit)
    o, squashed = b.sigmoid(o + cell * output_peephole if has_peepholes else o), b.tanh(cell)
    return [i, cell, f, o, new, squashed, squashed * o]


@converts("LSTMBlockCell")
def ConvertLSTMBlockCellOperator(
    b: Builder, node: Node, x: Array, cell: Array, h: Array, *weights: Array
) -> list[Array]:
    return _lstm_step(b, node, x, cell, h, weights)


@converts("BlockLSTM", "BlockLSTMV2")
def ConvertBlockLSTMOperator(
    b: Builder, node: Node, length: Array, xs: Array, cell: Array, h: Array, *weights: Array
) -> Sequence[Array]:
    def step(x: Array, cell: Array, h: Array) -> tuple[Sequence[Array], Sequence[Array]]:
        outputs = _lstm_step(b, node, x, cell, h, weights)
        return outputs, [outputs[1], outputs[6]]

    shape = [b.dim(xs, 1), b.dim(weights[-1], 0) // 4]
    return scan(b, step, xs, [b.reshape(cell, shape), b.reshape(h, shape)], [shape] * 7, b.vector(length))[0]


@converts("GRUBlockCell")
def ConvertGRUBlockCellOperator(
    b: Builder, node: Node, x: Array, h: Array, gate_kernel: Array, kernel: Array, gate_bias: Array, bias: Array
) -> Sequence[Array]:
    gates, units = b.sigmoid(b.matmul(b.concat([x, h], 1), gate_kernel) + gate_bias), b.dim(bias, 0)
    reset, update = b.narrow(gates, 1, 0, units), b.narrow(gates, 1, units, units)
    new = b.tanh(b.matmul(b.concat([x, h * reset], 1), kernel) + bias)
    return reset, update, new, update * (h - new) + new


def _only_output(b: Builder, node: Node, index: int, ys: Array) -> Sequence[Value]:
    missing = Failure.at(b.source, node.op, Unsupported(f"only output {index} can be converted"))
    return [*[missing] * index, ys]


def _slots(node: Node, inputs: Sequence[Array]) -> dict[int, Array]:
    slots = node.attr("_tflite_input_indices", range(len(inputs)))
    require(len(set(slots)) == len(inputs), "_tflite_input_indices must give each input a different index")
    return dict(sorted(zip(slots, inputs)))


@converts("UnidirectionalSequenceLstm")
def ConvertUnidirectionalSequenceLstmOperator(b: Builder, node: Node, *inputs: Array) -> Sequence[Value]:
    slots = {slot: x for slot, x in _slots(node, inputs).items() if slot == 0 or x.size != 0}
    require(set(slots) <= set(range(20)), "its input indices must be below 20")
    for state, weights, axis in ((18, 8, 1), (19, 4, 0)):
        if state not in slots:
            slots[state] = b.full([b.dim(slots[0], 1), b.dim(slots[weights], axis)], 0, slots[0].dtype)
    return _only_output(b, node, 2, b.emit(SequenceLstm(tuple(slots)), *slots.values()))


@converts("UnidirectionalSequenceRnn")
def ConvertUnidirectionalSequenceRnnOperator(b: Builder, node: Node, *inputs: Array) -> Sequence[Value]:
    slots = _slots(node, inputs)
    require(list(slots) == [0, 1, 2, 3, 4], "it needs the data, two weights, a bias and a state")
    return _only_output(b, node, 1, b.emit(SequenceRnn(), *slots.values()))


@converts("Svdf")
def ConvertSvdfOperator(
    b: Builder, node: Node, x: Array, features: Array, times: Array, bias: Array | None = None
) -> Array:
    rank, activation = node.attr("Rank"), node.attr("ActivationFunction", "None")
    if activation not in ("None", "Relu"):
        raise Unsupported(f"the activation {activation!r} is neither 'None' nor 'Relu'")
    if not x.is_static or not times.is_static:
        raise Unsupported("the size of its memory depends on open sizes; give --input_shapes")
    memory = Variable(f"{b.source}/memory", b.full([x.static_shape[0], *times.static_shape], 0, x.dtype))
    bias = bias or b.full([times.static_shape[0] // rank], 0, x.dtype)
    y, new_memory = b.apply(Svdf(rank), [x, features, times, bias, b.emit(ReadVariable(memory))])
    b.apply(AssignVariable(memory), [new_memory])
    return b.clamp(y, 0) if activation == "Relu" else y
