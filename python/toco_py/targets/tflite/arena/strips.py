"""Runs consecutive operators strip by strip, so that only a part of each tensor between them exists at a time.

A strip is a range of one axis of the last output: rows, columns or channels. Neighbouring strips compute the rows
that they share twice. All read the same weight tensors, or disjoint parts of them.
"""

from __future__ import annotations

import enum
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from toco_py.ir.constants import Deferred
from toco_py.ir.model import Array
from toco_py.passes.editor import constant
from toco_py.targets.tflite.arena.geometry import Sliding, Span
from toco_py.targets.tflite.arena.splits import VALID, Split, sliding
from toco_py.targets.tflite.builtin import Builtin
from toco_py.targets.tflite.subgraph import Subgraph
from toco_py.targets.tflite.views import like

MAX_CONCATENATED = 10  # the kernel's limit


class Edges(enum.Enum):
    """What becomes of the wrong rows at the edges of a strip. Each spares operators at the cost of arithmetic."""

    AVOIDED = enum.auto()  # a convolution gets its padding from a PAD; what other operators get wrong is cut off
    CUT = enum.auto()
    CARRIED = enum.auto()  # through the following operators, and cut off at the end


class Region(NamedTuple):
    operators: Sequence[Builtin]
    splits: Sequence[Split]
    axes: dict[Array, int]  # of each tensor that it makes
    outputs: Sequence[Array]  # those that are needed afterwards

    @property
    def rows(self) -> int:
        last = self.operators[-1].outputs[0]
        return last.static_shape[self.axes[last]]

    def ways_with_edges(self) -> list[Edges]:
        """Those that differ for this region."""
        can_avoid = any(map(_padded_rows, self.operators, self.splits))
        can_carry = sum(split.geometry.has_halo for split in self.splits) > 1
        return [*[Edges.AVOIDED] * can_avoid, Edges.CUT, *[Edges.CARRIED] * can_carry]


def _padded_rows(operator: Builtin, split: Split) -> Sliding | None:
    """The geometry of a convolution that a PAD spares its wrong rows. Other operators cost too little for that."""
    rows = split.geometry
    return rows if operator.code == "CONV_2D" and isinstance(rows, Sliding) and rows.is_same and rows.has_halo else None


class StripWriter:
    """Adds strips to `w`. Equal constants become one tensor, since each tensor costs arena."""

    def __init__(self, w: Subgraph) -> None:
        self.w = w
        self._ints: dict[object, Array] = {}
        self._constant_parts: dict[tuple[Array, int, Span], Array] = {}
        self._made: dict[Array, tuple[Array, Span]] = {}  # in this strip
        self._slices: dict[tuple[Array, int, Span], Array] = {}

    def write(self, region: Region, count: int, edges: Edges) -> None:
        bounds = [region.rows * at // count for at in range(count + 1)]
        strips = [self.strip(region, Span(start, stop), edges) for start, stop in itertools.pairwise(bounds)]
        for y in region.outputs:
            self._concatenate([strip[y] for strip in strips if y in strip], region.axes[y], y)

    def strip(self, region: Region, rows: Span, edges: Edges) -> dict[Array, Array]:
        """Returns the part of each output: `rows` of the last one, and the same share of the others."""
        self._made, self._slices = {}, {}
        sizes = {y: y.static_shape[region.axes[y]] for y in region.outputs}
        shares = {y: Span(*(row * size // region.rows for row in rows)) for y, size in sizes.items()}
        shares = {y: share for y, share in shares.items() if share.size}
        wanted = self._wanted(region, shares, edges)
        parts = {}
        for operator, split in zip(region.operators, region.splits):
            y, self.w.origin = operator.outputs[0], operator.origin
            if (key := (y, region.axes[y])) in wanted:
                if edges is Edges.AVOIDED and _padded_rows(operator, split):
                    self._run_padded(operator, key[1], wanted[key])
                else:
                    window = self._widened(operator, split, wanted) if edges is Edges.CARRIED else None
                    self._run(operator, split, key[1], window or split.geometry.window(wanted[key]))
            if y in shares:
                parts[y] = self._part(y, key[1], shares[y])
        return parts

    def _wanted(self, region: Region, shares: dict[Array, Span], edges: Edges) -> dict[tuple[Array, int], Span]:
        """The rows of each tensor that must be right."""
        wanted = {(y, region.axes[y]): share for y, share in shares.items()}
        for operator, split in zip(reversed(region.operators), reversed(region.splits)):
            y = operator.outputs[0]
            if rows := wanted.get((y, region.axes[y])):
                padded = _padded_rows(operator, split) if edges is Edges.AVOIDED else None
                window = padded.inner_taps(rows) if padded else split.geometry.window(rows)
                for at, axis in split.axes.items():
                    key = (operator.operands[at], axis)
                    wanted[key] = window.hull(wanted.get(key, window))
        return wanted

    def _widened(self, operator: Builtin, split: Split, wanted: dict[tuple[Array, int], Span]) -> Span | None:
        """The window that needs the fewest slices."""
        cut = [(x, axis) for at, axis in split.axes.items() if not (x := operator.operands[at]).constant]
        spans = [self._made[x][1] if x in self._made else wanted[x, axis] for x, axis in cut]
        return split.geometry.widest(Span(max(s.start for s in spans), min(s.stop for s in spans))) if spans else None

    def _run(self, operator: Builtin, split: Split, axis: int, window: Span) -> None:
        inputs, (y,), rows = list(operator.inputs), operator.outputs, split.geometry.result(window)
        for at, own in split.axes.items():
            inputs[at] = self._part(operator.operands[at], own, window)
        result = _resized(y, axis, rows.size)
        for at, values in split.sizes(window, result.static_shape).items():
            inputs[at] = self._constant(values)
        self._made[y] = self.w.add(operator.replace(inputs), result), rows

    def _run_padded(self, operator: Builtin, axis: int, rows: Span) -> None:
        (x, *others), (y,), paddings = operator.operands, operator.outputs, np.zeros((4, 2), int)
        for each in (1, 2):
            geometry = sliding(operator, each)
            taps = geometry.taps(rows if each == axis else Span(0, y.static_shape[each]))
            paddings[each] = max(-taps.start, 0), max(taps.stop - geometry.size, 0)
        part = self._part(x, axis, sliding(operator, axis).inner_taps(rows))
        if paddings.any():
            shape = tuple((paddings.sum(1) + part.static_shape).tolist())
            part = self.w.add(Builtin("PAD", [part, self._constant(paddings)]), like(x, shape))
        convolution = operator.replace([part, *others], padding=VALID)
        self._made[y] = self.w.add(convolution, _resized(y, axis, rows.size)), rows

    def _part(self, x: Array, axis: int, rows: Span) -> Array:
        source, held = self._made.get(x) or (x, Span(0, x.static_shape[axis]))
        if rows == held:
            return source
        parts = self._constant_parts if x.constant else self._slices
        if (x, axis, rows) not in parts:
            parts[x, axis, rows] = part = _resized(x, axis, rows.size)
            if x.constant:
                _take(x, axis, rows, part)
            else:
                begin = [rows.start - held.start if each == axis else 0 for each in range(x.rank)]
                self.w.add(Builtin("SLICE", [source, self._constant(begin), self._constant(part.static_shape)]), part)
        return parts[x, axis, rows]

    def _constant(self, values: np.typing.ArrayLike) -> Array:
        data = np.asarray(values, np.int32)
        if (key := (data.shape, data.tobytes())) not in self._ints:
            self._ints[key] = constant(data)
        return self._ints[key]

    def _concatenate(self, parts: Sequence[Array], axis: int, y: Array) -> Array:
        if len(parts) > MAX_CONCATENATED:
            groups = [parts[at : at + MAX_CONCATENATED] for at in range(0, len(parts), MAX_CONCATENATED)]
            results = [_resized(y, axis, sum(part.static_shape[axis] for part in group)) for group in groups]
            return self._concatenate([self._concatenate(g, axis, r) for g, r in zip(groups, results)], axis, y)
        return self.w.add(Builtin("CONCATENATION", parts, "ConcatenationOptions", axis=axis), y)


def _resized(x: Array, axis: int, size: int) -> Array:
    return like(x, (*x.shape[:axis], size, *x.shape[axis + 1 :]))


def _take(x: Array, axis: int, rows: Span, part: Array) -> None:
    """Makes `part` these rows of a constant, with their scales."""
    assert x.constant
    part.constant = Deferred(lambda value: value.take(range(*rows), axis), [x.constant])
    if (q := x.quantization) and q.axis == axis:
        part.quantization = q._replace(scale=q.scale[slice(*rows)], zero_point=q.zero_point[slice(*rows)])
