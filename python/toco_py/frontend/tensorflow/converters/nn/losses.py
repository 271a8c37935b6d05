"""Loss functions."""

from __future__ import annotations

from collections.abc import Sequence

from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.ir.model import Array
from toco_py.ops import activations
from toco_py.ops.builder import Builder
from toco_py.ops.operands import require


@converts("L2Loss")
def ConvertL2LossOperator(b: Builder, node: Node, x: Array) -> Array:
    return b.sum(b.square(x)) * 0.5


@converts("SoftmaxCrossEntropyWithLogits")
def ConvertCrossEntropyOperator(b: Builder, node: Node, logits: Array, labels: Array) -> Sequence[Array]:
    require(max(logits.rank, labels.rank) == 2, f"{logits} and {labels} must broadcast to a matrix")
    log_probabilities = b.emit(activations.LogSoftmax(1), b.broadcast_to(logits, b.shape(logits + labels)))
    return -b.sum(labels * log_probabilities, [1]), b.exp(log_probabilities) - labels


@converts("SparseSoftmaxCrossEntropyWithLogits")
def ConvertSparseCrossEntropyOperator(b: Builder, node: Node, logits: Array, labels: Array) -> Sequence[Array]:
    require(logits.rank == 2 and labels.rank == 1, f"needs a matrix and a vector, not {logits} and {labels}")
    log_probabilities = b.emit(activations.LogSoftmax(1), logits)
    column = b.expand_dims(b.vector(labels), 1)
    is_label = b.cast(b.equal(column, b.range(0, b.dim(logits, 1))), logits.dtype)
    return -b.squeeze(b.gather(log_probabilities, column, 1, 1), [1]), b.exp(log_probabilities) - is_label
