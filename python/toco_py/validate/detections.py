"""TFLite's detection operator does not write the rows past its count, so they hold whatever was in memory."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from toco_py.ir.model import Array
from toco_py.ops.detection import DetectionPostProcess
from toco_py.ops.elementwise import Cast, Elementwise
from toco_py.ops.quantization import Requantize
from toco_py.ops.shapes import Reshaping
from toco_py.targets.target import Call
from toco_py.validate.model_runner import ModelRunner
from toco_py.validate.tensorflow_child import Values


def with_unused_rows_of(expected: Values, got: Values, subject: ModelRunner, call: Call) -> Values:
    """`got`, with the expected values wherever it shows an unused row."""
    graph = subject.model[call.signature].graph
    unused: dict[Array, np.ndarray] = {}
    for operator in graph.operators:
        op, inputs = operator.op, operator.inputs
        if isinstance(op, DetectionPostProcess):
            counts = [value for y, value in zip(graph.outputs, got) if _origin(y) is operator.outputs[3]]
            unused |= _unused_slots(
                op, operator.outputs, (counts or [subject.trace([call])[operator.outputs[3]]])[0].item()
            )
        elif unused.keys().isdisjoint(inputs) or not all(x.is_static for x in (*inputs, *operator.outputs)):
            continue
        elif isinstance(op, Elementwise):
            masks = [np.broadcast_to(unused[x], operator.outputs[0].static_shape) for x in inputs if x in unused]
            unused[operator.outputs[0]] = functools.reduce(np.logical_or, masks)
        elif op.moves and all(x.constant or x in inputs[op.moves] for x in inputs):
            operands = [
                unused.get(x, np.zeros(x.static_shape, bool)) if x in inputs[op.moves] else x.value for x in inputs
            ]
            unused[operator.outputs[0]] = np.asarray(op.evaluate(*operands), bool)
    return [
        np.where(unused[y], want, value) if y in unused and value.shape == want.shape else value
        for y, value, want in zip(graph.outputs, got, expected)
    ]


def _unused_slots(op: DetectionPostProcess, outputs: Sequence[Array], count: float) -> dict[Array, np.ndarray]:
    boxes, classes, scores, _ = outputs
    slots, width = np.arange(op.rows)[None], 1 if op.use_regular_nms else op.max_classes_per_detection
    unused = (slots // width >= np.rint(count)) | (slots % width >= op.num_classes)
    return {boxes: unused[..., None].repeat(4, 2), classes: unused, scores: unused}


def _origin(y: Array) -> Array:
    """What `y` is a cast or reshaped copy of."""
    while (operator := y.producer) and (isinstance(operator.op, Reshaping | Cast | Requantize)):
        y = operator.inputs[0]
    return y
