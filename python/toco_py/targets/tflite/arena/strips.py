"""Runs consecutive operators strip by strip, so that only a part of each tensor between them exists at a time.

A strip is a range of one axis of the last output: rows, columns or channels. The rows that neighbouring strips
share are kept or computed twice. All strips read the same weight tensors, or separate parts of them.
"""

from __future__ import annotations

import enum
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from toco_py.ir.model import Array
from toco_py.targets.tflite.arena.geometry import Sliding, Span
from toco_py.targets.tflite.arena.splits import Split
from toco_py.targets.tflite.builtin import Builtin


class Edges(enum.Enum):
    """How the rows at the edges of a strip come about. Each way takes fewer operators and more arithmetic."""

    KEPT = enum.auto()  # from the strip before; otherwise as the next
    PADDED = enum.auto()  # computed again; a convolution gets its padding from a PAD, and so has no wrong rows
    CUT = enum.auto()  # wrong rows are cut off after each operator
    CARRIED = enum.auto()  # wrong rows go through the following operators, and are cut off at the end


PADDING = (Edges.KEPT, Edges.PADDED)


class Region(NamedTuple):
    operators: Sequence[Builtin]
    splits: Sequence[Split]
    axes: dict[Array, int]  # of each tensor that it makes
    outputs: Sequence[Array]  # those that are needed afterwards

    @property
    def rows(self) -> int:
        return self.size_of(self.operators[-1].outputs[0])

    def size_of(self, y: Array) -> int:
        return y.static_shape[self.axes[y]]

    def ways_with_edges(self) -> list[Edges]:
        """Those that differ for this region."""
        pads = any(map(padded_rows, self.operators, self.splits))
        halos = [split.geometry.has_halo for split in self.splits]
        differs = {Edges.KEPT: any(halos[1:]), Edges.PADDED: pads, Edges.CUT: True, Edges.CARRIED: sum(halos) > 1}
        return [edges for edges in Edges if differs[edges]]


def padded_rows(operator: Builtin, split: Split) -> Sliding | None:
    """The geometry of a convolution that a PAD spares its wrong rows. Other operators cost too little for that."""
    rows = split.geometry
    return rows if operator.code == "CONV_2D" and isinstance(rows, Sliding) and rows.is_same and rows.has_halo else None


class Strip(NamedTuple):
    """The rows of each tensor that matter to one strip."""

    shares: dict[Array, Span]  # of the region's outputs
    wanted: dict[tuple[Array, int], Span]  # those that must be right, by tensor and axis
    fresh: dict[Array, Span]  # those of them that it computes


def plan_strips(region: Region, spans: Sequence[Span], edges: Edges) -> list[Strip]:
    """Each gives these rows of the last output, and the same share of the others."""
    strips, done = [], dict.fromkeys(region.axes, 0)
    for span in spans:
        shares = {y: Span(*(row * region.size_of(y) // region.rows for row in span)) for y in region.outputs}
        strip = Strip({y: share for y, share in shares.items() if share.size}, {}, {})
        strip.wanted.update({(y, region.axes[y]): share for y, share in strip.shares.items()})
        for operator, split in zip(reversed(region.operators), reversed(region.splits)):
            (y,) = operator.outputs
            rows = strip.wanted.get((y, region.axes[y]))
            if rows is None or rows.stop <= done[y]:
                continue
            strip.fresh[y] = rows = Span(done[y] if edges is Edges.KEPT else rows.start, rows.stop)
            done[y] = rows.stop if edges is Edges.KEPT else 0
            padded = padded_rows(operator, split) if edges in PADDING else None
            window = padded.inner_taps(rows) if padded else split.geometry.window(rows)
            for at, axis in split.axes.items():
                key = (operator.operands[at], axis)
                strip.wanted[key] = window.hull(strip.wanted.get(key, window))
        strips.append(strip)
    return strips


def even_spans(region: Region, count: int, edges: Edges) -> list[Span]:
    """If rows are kept, the first strip computes them for all the others, so it is shorter."""
    ahead = 0
    if edges is Edges.KEPT:
        (first,) = plan_strips(region, [Span(0, size := region.rows // count)], edges)
        ahead = max(rows.stop * region.rows // region.size_of(y) for y, rows in first.fresh.items()) - size
    bounds = [max((region.rows + ahead) * at // count - ahead, at) for at in range(count + 1)]
    return [Span(start, stop) for start, stop in itertools.pairwise(bounds)]
