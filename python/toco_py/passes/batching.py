"""Does equal work on several arrays at once, where its results are concatenated.

A graph that was built in a Python loop, such as one over a detector's classes, repeats the same operators for each
lane. Going back from the concatenation, each step that all lanes share becomes one operator with a leading axis.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from toco_py.ir.model import Array, Graph, Operator, Type
from toco_py.ir.op import Op, Replacement
from toco_py.ops import detection, indexing, reductions, shapes, slicing
from toco_py.ops.elementwise import Elementwise
from toco_py.passes.rewriter import Rules, Sweep

MIN_LANES = 3
MAX_DEPTH = 100
MAX_LANE_RANK = 3  # devices take four axes

Lanes: TypeAlias = "tuple[Array, ...]"  # static arrays of one type

rules = Rules()  # (batcher, op, *operands), with each operand of all the lanes; the results have a leading axis


def batch_lanes(graph: Graph) -> Graph:
    """Only lanes that suppress boxes gain by it, since a batch of them skips those that have no candidates."""
    if len(list(graph.find(detection.StaticSuppression))) < MIN_LANES:
        return graph
    batcher = Batcher()
    batched = batcher.sweep(graph)
    # If something else still reads a lane, its suppression would run twice.
    return batched if batcher.merged.isdisjoint(batched.find(detection.StaticSuppression)) else graph


class Batcher(Sweep):
    def __init__(self) -> None:
        super().__init__()
        self._batches: dict[tuple[Operator, ...], Sequence[Array] | None] = {}
        self._suppressions: dict[Array, int] = {}  # a number for the last one that an array depends on, or 0
        self._depth = 0
        self.merged: set[Operator] = set()

    def place(self, op: Op, inputs: Sequence[Array], types: list[Type]) -> Sequence[Array]:
        if isinstance(op, slicing.Concat) and not self._depth and self._are_lanes(inputs):
            stacked = self.move_axis(self.stacked(tuple(inputs)), 0, op.axis)
            return [self.reshape(stacked, Array(*types[0]).static_shape)]
        outputs = super().place(op, inputs, types)
        earlier = max((self._suppressions.get(x, 0) for x in inputs), default=0)
        last = len(self._suppressions) + 1 if isinstance(op, detection.StaticSuppression) else earlier
        self._suppressions.update(dict.fromkeys(outputs, last))
        return outputs

    def _are_lanes(self, parts: Sequence[Array]) -> bool:
        suppressions = {self._suppressions.get(part, 0) for part in parts}
        is_alike = parts[0].is_static and all(part.type == parts[0].type for part in parts)
        return is_alike and parts[0].rank <= MAX_LANE_RANK and len(suppressions - {0}) == len(parts) >= MIN_LANES

    def stacked(self, lanes: Lanes) -> Array:
        first = lanes[0]
        if is_shared(lanes):
            return self.broadcast_to(first, [len(lanes), *first.static_shape])
        self._depth += 1
        try:
            producers = tuple(x.producer for x in lanes if x.producer)
            if len(producers) == len(lanes) and len(at := {p.outputs.index(x) for p, x in zip(producers, lanes)}) == 1:
                if producers not in self._batches:
                    self._batches[producers] = self._batch(producers)
                if batch := self._batches[producers]:
                    self.merged.update(producers)
                    return batch[at.pop()]
            return self.stack(lanes)
        finally:
            self._depth -= 1

    def _batch(self, producers: Sequence[Operator]) -> Sequence[Array] | None:
        first, outer = producers[0], self.source
        arrays = [*first.inputs, *first.outputs]
        if self._depth > MAX_DEPTH or not all(x.is_static and x.rank <= MAX_LANE_RANK for x in arrays):
            return None
        if any(p.op != first.op or [x.type for x in p.inputs] != [x.type for x in first.inputs] for p in producers):
            return None
        self.source = first.source
        results = (rule(self, first.op, *zip(*(p.inputs for p in producers))) for rule in rules[type(first.op)])
        result: Replacement | None = next(filter(None, results), None)
        self.source = outer
        return [result] if isinstance(result, Array) else result


def is_shared(*operands: Lanes) -> bool:
    return all(x is lanes[0] for lanes in operands for x in lanes)


@rules(Elementwise)
def each_element(b: Batcher, op: Op, *operands: Lanes) -> Array:
    rank = max(lanes[0].rank for lanes in operands)

    def aligned(lanes: Lanes) -> Array:
        shape = lanes[0].static_shape
        return b.reshape(b.stacked(lanes), [len(lanes), *[1] * (rank - len(shape)), *shape])

    return b.emit(op, *(lanes[0] if is_shared(lanes) else aligned(lanes) for lanes in operands))


@rules(shapes.Reshape)
def reshape(b: Batcher, op: Op, data: Lanes, shape: Lanes) -> Array:
    return b.reshape(b.stacked(data), [len(data), *Array(*op.output_types(data[0], shape[0])[0]).static_shape])


@rules(shapes.Transpose)
def transpose(b: Batcher, op: shapes.Transpose, data: Lanes) -> Array:
    return b.transpose(b.stacked(data), [0, *(axis + 1 for axis in op.perm)])


@rules(slicing.Concat, reductions.Cumsum, reductions.ArgReduce, slicing.Reverse)
def along_axis(b: Batcher, op: slicing.Concat, *operands: Lanes) -> Array:
    return b.emit(op.replace(axis=op.axis + 1), *map(b.stacked, operands))


@rules(reductions.Reduce)
def reduce(b: Batcher, op: reductions.Reduce, data: Lanes) -> Array:
    return b.emit(op.replace(axes=tuple(axis + 1 for axis in op.axes)), b.stacked(data))


@rules(indexing.TruePositions, reductions.TopK)
def along_last_axis(b: Batcher, op: Op, data: Lanes, *others: Lanes) -> Sequence[Array] | None:
    return b.apply(op, [b.stacked(data), *(lanes[0] for lanes in others)]) if is_shared(*others) else None


@rules(slicing.Pad)
def pad(b: Batcher, op: Op, data: Lanes, amounts: Lanes, value: Lanes) -> Array | None:
    return b.pad(b.stacked(data), b.pad(amounts[0], [(1, 0), (0, 0)]), value[0]) if is_shared(amounts, value) else None


@rules(slicing.Slice)
def same_slice(b: Batcher, op: Op, data: Lanes, begin: Lanes, size: Lanes) -> Array | None:
    if not is_shared(begin, size):
        return None
    return b.slice(b.stacked(data), b.pad(begin[0], [(1, 0)]), b.pad(size[0], [(1, 0)], len(data)))


@rules(slicing.Slice)
def adjacent_slices(b: Batcher, op: Op, data: Lanes, begin: Lanes, size: Lanes) -> Array | None:
    """Of one array, where each lane has the next index along an axis."""
    if not is_shared(data, size) or not all(x.constant for x in (*begin, size[0])):
        return None
    starts, sizes = np.array([x.value for x in begin]), size[0].value.tolist()
    steps = np.diff(starts, axis=0)
    axis = int(steps[0].argmax())
    if sizes[axis] != 1 or (steps != (np.arange(len(sizes)) == axis)).any():
        return None
    block = b.slice(data[0], starts[0], [len(data) if at == axis else n for at, n in enumerate(sizes)])
    return b.expand_dims(b.move_axis(block, axis, 0), axis + 1)


@rules(indexing.Gather)
def gather(b: Batcher, op: indexing.Gather, data: Lanes, indices: Lanes) -> Array:
    if is_shared(data) and not op.batch_dims:
        return b.move_axis(b.gather(data[0], b.stacked(indices), op.axis), op.axis, 0)
    return b.gather(b.stacked(data), b.stacked(indices), op.axis + 1, op.batch_dims + 1)


@rules(detection.StaticSuppression)
def suppress(b: Batcher, op: Op, boxes: Lanes, scores: Lanes, *thresholds: Lanes) -> Sequence[Array] | None:
    if scores[0].rank > 1 or not is_shared(*thresholds):
        return None
    tables = boxes[0] if is_shared(boxes) else b.stacked(boxes), b.stacked(scores)
    return b.apply(op, [*tables, *(lanes[0] for lanes in thresholds)])
