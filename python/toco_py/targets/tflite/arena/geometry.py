"""Which rows of its input an operator needs for some rows of its output. "Rows" are the indices of any one axis.

An operator runs on a window of its input with its options unchanged. Where it pads an edge of the window that is
no edge of the tensor, the nearest output rows are wrong. They are never among those that were asked for.
"""

from __future__ import annotations

from typing import NamedTuple

from toco_py.ops import windows


class Span(NamedTuple):
    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start

    def hull(self, other: Span) -> Span:
        return Span(min(self.start, other.start), max(self.stop, other.stop))


class Geometry:
    """Each output row comes from the same row of the input."""

    has_halo = False  # whether neighbouring strips read the same rows

    def window(self, wanted: Span) -> Span:
        """The fewest input rows to run on, for these output rows."""
        return wanted

    def widest(self, available: Span) -> Span | None:
        """The most of these input rows that it can run on; None if it must have no more than it needs."""
        return available

    def result(self, window: Span) -> Span:
        """The output rows that a run on this window gives, right or wrong."""
        return window


class Paired(Geometry):
    """One to one, but never on a single row."""

    def window(self, wanted: Span) -> Span:
        stop = max(wanted.stop, 2)
        return Span(min(wanted.start, stop - 2), stop)


class Shifted(Geometry):
    """Each output row comes from the row `shift` further on."""

    def __init__(self, shift: int) -> None:
        self.shift = shift

    def window(self, wanted: Span) -> Span:
        return Span(wanted.start + self.shift, wanted.stop + self.shift)

    def widest(self, available: Span) -> None:
        return None

    def result(self, window: Span) -> Span:
        return Span(window.start - self.shift, window.stop - self.shift)


def same_padding(size: int, extent: int, stride: int) -> tuple[int, int]:
    return windows.resolve(windows.SAME, [size], [extent], [stride])[0]


class Sliding(Geometry):
    """A convolution or a pool. A window is cut by whole strides, so that SAME means the same amounts for it."""

    def __init__(self, size: int, extent: int, stride: int, is_same: bool) -> None:
        self.size, self.extent, self.stride, self.is_same = size, extent, stride, is_same
        self.before = same_padding(size, extent, stride)[0] if is_same else 0
        self.has_halo = extent > stride

    def taps(self, wanted: Span) -> Span:
        """The rows that are read, those of the padding included."""
        start, last = (row * self.stride - self.before for row in (wanted.start, wanted.stop - 1))
        return Span(start, last + self.extent)

    def inner_taps(self, wanted: Span) -> Span:
        start, stop = self.taps(wanted)
        return Span(max(start, 0), min(stop, self.size))

    def window(self, wanted: Span) -> Span:
        start, stop = self.inner_taps(wanted)
        return Span(start - start % self.stride, stop + (self.size - stop) % self.stride * self.is_same)

    def widest(self, available: Span) -> Span:
        start, stop = available
        return Span(start + -start % self.stride, stop - (stop - self.size) % self.stride * self.is_same)

    def result(self, window: Span) -> Span:
        start = window.start // self.stride
        return Span(start, start + (window.size - (1 if self.is_same else self.extent)) // self.stride + 1)


class Spreading(Geometry):
    """A transposed convolution or a resize: input row i reaches `extent` output rows, from i * stride - before."""

    def __init__(self, size: int, output_size: int, extent: int, stride: int, before: int) -> None:
        self.size, self.output_size, self.extent, self.stride, self.before = size, output_size, extent, stride, before
        self.has_halo = extent > stride

    def window(self, wanted: Span) -> Span:
        first = (wanted.start + self.before - self.extent) // self.stride + 1
        start = max(min(first, wanted.start // self.stride, self.size - 1), 0)
        last = (wanted.stop - 1 + self.before) // self.stride
        stop = max(last + 1, self.size - (self.output_size - wanted.stop) // self.stride, start + 1)
        return Span(start, min(stop, self.size))

    def result(self, window: Span) -> Span:
        return Span(window.start * self.stride, self.output_size - (self.size - window.stop) * self.stride)


class Padded(Geometry):
    """A window is padded only where it reaches the tensor's edge. A mirror needs the rows that it reflects."""

    def __init__(self, size: int, before: int, after: int, is_mirror: bool) -> None:
        self.size, self.before, self.after, self.is_mirror = size, before, after, is_mirror

    def amounts(self, window: Span) -> tuple[int, int]:
        return self.before * (window.start == 0), self.after * (window.stop == self.size)

    def window(self, wanted: Span) -> Span:
        start = min(max(wanted.start - self.before, 0), self.size - 1)
        stop = min(max(wanted.stop - self.before, start + 1), self.size)
        if self.is_mirror and start == 0:
            stop = min(max(stop, self.before + 1), self.size)
        if self.is_mirror and stop == self.size:
            start = max(min(start, self.size - self.after - 1), 0)
        return Span(start, stop)

    def widest(self, available: Span) -> Span | None:
        return None if self.is_mirror else available

    def result(self, window: Span) -> Span:
        before, after = self.amounts(window)
        return Span(window.start + self.before - before, window.stop + self.before + after)
