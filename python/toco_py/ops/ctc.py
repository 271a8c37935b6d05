"""Connectionist temporal classification: decoding a sequence of class scores into labels."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from toco_py.ir import dims
from toco_py.ir.dtypes import bool_, int32, int64
from toco_py.ir.model import Array, Type
from toco_py.ir.op import Op
from toco_py.ops.activations import LogSoftmax
from toco_py.ops.control import while_loop
from toco_py.ops.doubling import search_sorted
from toco_py.ops.operands import require
from toco_py.ops.reductions import Cumsum
from toco_py.ops.segments import count_segments, extent

if TYPE_CHECKING:
    from toco_py.ops.builder import Builder

IMPOSSIBLE = -1e30  # stands for log(0), and survives subtraction


def check_operands(logits: Array, lengths: Array) -> None:
    require(logits.rank == 3, f"the logits must be [time, batch, classes], not {logits}")
    require(dims.compatible(lengths.shape, logits.shape[1:2]), f"the lengths {lengths} do not fit the batch")


def sparse_labels(b: Builder, labels: Array, kept: Array, merge_repeated: bool) -> list[Array]:
    """The kept ones of [batch, time] labels, moved to the front: a sparse tensor's indices, values and shape."""
    if merge_repeated:
        kept &= b.not_equal(labels, b.narrow(b.pad(labels, [(0, 0), (1, 0)], -1), 1, 0, b.dim(labels, 1)))
    at = b.where(kept)
    columns = b.gather_nd(b.emit(Cumsum(1, exclusive=True), b.cast(kept, int32)), at)
    indices = b.stack([b.pick(at, 0, 1), b.cast(columns, int64)], 1)
    shape = b.vector([b.dim(labels, 0), extent(b, columns)])
    return [indices, b.cast(b.gather_nd(labels, at), int64), b.cast(shape, int64)]


class CtcBeamSearch(Op):
    """Outputs: the indices of each path, the values of each, the shape of each, then the log probabilities.

    The last class is the blank.
    """

    beam_width: int
    top_paths: int
    merge_repeated: bool

    def infer(self, logits: Array, lengths: Array) -> list[Type]:
        check_operands(logits, lengths)
        require(0 < self.top_paths <= self.beam_width, "top_paths must be from 1 to beam_width")
        counts = [dims.fresh() for _ in range(self.top_paths)]
        shapes: list[Any] = [(n, 2) for n in counts] + [(n,) for n in counts] + [(2,)] * self.top_paths
        return [(int64, shape) for shape in shapes] + [(logits.dtype, (logits.shape[1], self.top_paths))]

    def evaluate(self, logits: np.ndarray, lengths: np.ndarray) -> list[Any]:
        require(lengths.max(initial=0) <= len(logits), "a sequence is longer than the logits")
        scores = LogSoftmax(2).evaluate(logits.astype(np.float64))
        found = [_search(scores[:n, at].tolist(), self.beam_width)[: self.top_paths] for at, n in enumerate(lengths)]
        require(all(len(paths) == self.top_paths for paths in found), "there are fewer paths than top_paths")
        indices, values, shapes = [], [], []
        for rank in range(self.top_paths):
            rows = [paths[rank][1] for paths in found]
            rows = [[label for label, _ in itertools.groupby(row)] if self.merge_repeated else row for row in rows]
            indices.append(np.reshape([(i, j) for i, row in enumerate(rows) for j in range(len(row))], (-1, 2)))
            values.append([label for row in rows for label in row])
            shapes.append([len(rows), max(map(len, rows), default=0)])
        return [*indices, *values, *shapes, [[-cost for cost, _ in paths] for paths in found]]

    def expand(self, b: Builder, logits: Array, lengths: Array) -> list[Array]:
        time, batch, _ = b.dims(logits)
        scores, width = b.maximum(b.emit(LogSoftmax(2), logits), IMPOSSIBLE), self.beam_width
        start = b.constant([0] + [IMPOSSIBLE] * (width - 1), logits.dtype)
        empty = Beams(
            total=b.broadcast_to(start, [batch, width]),
            blank=b.broadcast_to(start, [batch, width]),
            label=b.full([batch, width], IMPOSSIBLE, logits.dtype),
            last=b.full([batch, width], -1, int32),
            length=b.full([batch, width], 0, int32),
            path=b.full([batch, width, time + 1], 0, int32),
            is_prefix=b.full([batch, width, width], 1, int32),
        )

        def body(now: Array, *before: Array) -> list[Array]:
            after = _advance(b, Beams(*before), b.gather(scores, now), width)
            running = [b.reshape(now < lengths, [-1] + [1] * (x.rank - 1)) for x in before]
            return [now + 1, *map(b.select, running, after, before)]

        initial, longest = [b.constant(0, int32), *empty], extent(b, lengths) - 1
        beams = Beams(*while_loop(b, lambda now, *_: now < longest, body, initial, [x.shape for x in initial])[1:])
        paths = [
            sparse_labels(
                b,
                b.pick(beams.path, rank, 1),
                b.range(0, time + 1) < b.narrow(beams.length, 1, rank, 1),
                self.merge_repeated,
            )
            for rank in range(self.top_paths)
        ]
        return [*(x for group in zip(*paths) for x in group), b.narrow(beams.total, 1, 0, self.top_paths)]


def _search(steps: list[list[float]], width: int) -> list[tuple[float, Sequence[int]]]:
    """(cost, labels) of the final beams, best first. Candidates arrive, and push others out, in TensorFlow's order."""
    ranked: list[tuple[float, Any]] = [(0.0, ())]
    ending: dict[Any, tuple[float, float]] = {(): (0.0, -math.inf)}  # in a blank, and in a label
    for *scores, blank_score in steps:
        before = {path: (-cost, *ending[path]) for cost, path in ranked}

        def extended(path: Any, label: int, before: Any = before, scores: Any = scores) -> float:
            return before[path][path[-1:] == (label,)] + scores[label] if path in before else -math.inf

        ending = {
            path: (
                total + blank_score,
                np.logaddexp(in_label + scores[path[-1]], extended(path[:-1], path[-1])) if path else -math.inf,
            )
            for path, (total, _, in_label) in before.items()
        }
        ranked, dropped = sorted((-np.logaddexp(*both), path) for path, both in ending.items()), set()
        for path in before:
            for label in range(0 if path in dropped else len(scores)):
                child, score = (*path, label), extended(path, label)
                if child in ending:
                    continue
                if score > (-ranked[-1][0] if len(ranked) == width else -math.inf):
                    ending[child] = (-math.inf, score)
                    bisect.insort(ranked, (-score, child))
                    if len(ranked) > width:
                        del ending[ranked.pop()[1]]
                elif child in before:
                    dropped.add(child)
    return ranked


class Beams(NamedTuple):
    """Each is [batch, beam, ...], best beam first."""

    total: Array  # log probability
    blank: Array  # the share of it that ends in a blank
    label: Array  # the share that ends in a label
    last: Array
    length: Array
    path: Array
    is_prefix: Array  # [batch, i, j]: whether path j starts with path i


def _log_add(b: Builder, x: Array, y: Array) -> Array:
    return b.maximum(x, y) + b.log(1 + b.exp(-b.abs(x - y)))


def _count(b: Builder, condition: Array, axis: int) -> Array:
    return b.sum(b.cast(condition, int32), [axis])


def _advance(b: Builder, old: Beams, scores: Array, width: int) -> Beams:
    """One time step, given [batch, classes] log probabilities."""
    batch, labels = b.dim(scores, 0), b.dim(scores, 1) - 1
    slots, last, alive = b.range(0, width), b.maximum(old.last, 0), old.total > IMPOSSIBLE / 2
    repeats = b.equal(b.expand_dims(old.last, 2), b.range(0, labels))
    children = b.select(repeats, b.expand_dims(old.blank, 2), b.expand_dims(old.total, 2))
    children = b.reshape(children + b.expand_dims(b.narrow(scores, 1, 0, labels), 1), [batch, width * labels])

    # A child that is a beam already adds to that beam.
    is_parent = (old.is_prefix > 0) & b.equal(b.expand_dims(old.length + 1, 2), b.expand_dims(old.length, 1))
    parent = b.max(b.select(is_parent & b.expand_dims(alive, 2), b.expand_dims(slots, 1), -1), [1])
    has_parent, parent = (parent >= 0) & alive, b.maximum(parent, 0)
    place = parent * labels + last
    inherited = b.select(has_parent, b.gather(children, place, 1, 1), IMPOSSIBLE)
    label = _log_add(b, old.label + b.gather(scores, last, 1, 1), inherited)
    blank = old.total + b.narrow(scores, 1, labels, 1)
    total = b.maximum(_log_add(b, blank, label), IMPOSSIBLE)
    taken = b.select(has_parent, place + b.expand_dims(b.range(0, batch) * (width * labels), 1), -1)
    is_taken = b.reshape(count_segments(b, taken, batch * width * labels), [batch, width * labels]) > 0
    children = b.reshape(b.select(is_taken, 2 * IMPOSSIBLE, children), [batch, width, labels])

    dropped = _dropped(b, children, total, has_parent & (parent < slots), parent, last, width)
    children = b.reshape(b.select(b.expand_dims(dropped, 2), 2 * IMPOSSIBLE, children), [batch, width * labels])
    best, chosen = b.top_k(b.concat([total, children], 1), width)
    is_new, child = chosen >= width, b.maximum(chosen - width, 0)
    source = b.select(is_new, child // labels, chosen)

    def carried(x: Array) -> Array:
        return b.gather(x, source, 1, 1)

    last = b.select(is_new, child % labels, carried(old.last))
    length = carried(old.length) + b.cast(is_new, int32)
    at_end = b.equal(b.range(1, b.dim(old.path, 2) + 1), b.expand_dims(length, 2))
    path = b.select(at_end, b.expand_dims(last, 2), carried(old.path))
    met = b.swap_last_axes(b.gather(path, b.maximum(length - 1, 0), 2, 1))
    agrees = b.equal(met, b.expand_dims(last, 2)) | b.expand_dims(last < 0, 2)
    fits = agrees & (b.expand_dims(length, 2) <= b.expand_dims(length, 1))
    is_prefix = b.gather(carried(old.is_prefix), source, 2, 1) * b.cast(fits, int32)
    blank, label = b.select(is_new, IMPOSSIBLE, carried(blank)), b.select(is_new, best, carried(label))
    return Beams(best, blank, label, last, length, path, is_prefix)


def _dropped(
    b: Builder, children: Array, total: Array, follows: Array, parent: Array, last: Array, width: int
) -> Array:
    """The beams that TensorFlow does not extend: those pushed out by the time that their parent comes to them.

    Only children of beams that were not dropped can push, so the answer is refined until it stands.
    """
    batch, _, labels = b.dims(children)
    column = b.expand_dims(total, 2)
    siblings = (b.gather(children, parent, 1, 1) > column) & (b.range(0, labels) < b.expand_dims(last, 2))
    certain = _count(b, b.expand_dims(total, 1) > column, 2) + _count(b, siblings, 2)
    costs = -b.top_k(b.reshape(children, [batch * width, labels]), b.minimum(labels, width))[0]
    bars = b.reshape(b.broadcast_to(b.expand_dims(-total, 1), [batch, width, width]), [batch * width, width])
    better = b.reshape(search_sorted(b, costs, bars, False), [batch, width, width])
    better = b.select(b.expand_dims(b.range(0, width), 1) < b.expand_dims(parent, 1), better, 0)

    def refine(changed: Array, dropped: Array) -> list[Array]:
        ahead = certain + b.sum(b.select(b.expand_dims(dropped, 2), 0, better), [1])
        now = follows & ~b.gather(dropped, parent, 1, 1) & (ahead >= width)
        return [b.any(b.not_equal(now, dropped)), now]

    initial = [b.constant(True, bool_), b.full([batch, width], False, bool_)]
    return while_loop(b, lambda changed, dropped: changed, refine, initial, [x.shape for x in initial])[1]
