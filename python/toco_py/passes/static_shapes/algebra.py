"""Arithmetic on extents, and their bounds.

Intervals alone are too loose: n + max(50 - n, 0) is at most 50 for an n of at most 50, and the counts of masks that
exclude each other add up to no more than one of them can reach. So unknowns keep their definitions, which `span` uses.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Hashable, Iterable

from toco_py.ir.model import Array
from toco_py.passes.static_shapes.extents import Extent, Kind, Linear, Selection, Span, Unknown, total
from toco_py.passes.static_shapes.selections import weight_span

MAX_SUBSTITUTIONS = 5  # each one doubles the work of finding a span


class Algebra:
    """The same function of the same extents gives the same unknown."""

    def __init__(self) -> None:
        self._serials = itertools.count()
        self._defined: dict[Hashable, Unknown] = {}
        self._spans: dict[tuple[Linear, int], Span] = {}

    def span(self, x: Extent, depth: int = MAX_SUBSTITUTIONS) -> Span:
        if isinstance(x, int):
            return Span(x, x)
        if (x, depth) not in self._spans:
            found = self._by_intervals(x)
            if depth and len(x.terms) > 1 and found.low < found.high:
                found = found.within(self._by_substitution(x, depth - 1) or found)
            self._spans[x, depth] = found
        return self._spans[x, depth]

    def _by_intervals(self, x: Linear) -> Span:
        spans = [u.span.times(Span(c, c)) for u, c in x.terms.items() if u.kind != "count"]
        for counts in _counts_by_subject(x):
            spans.append(_weights(x, counts).times(Span(0, self.span(counts[0].selection.size).high)))
        return Span(x.offset + sum(span.low for span in spans), x.offset + sum(span.high for span in spans))

    def _by_substitution(self, x: Linear, depth: int) -> Span | None:
        """Replaces the newest unknown that has a definition in older ones."""
        defined = [u for u in x.terms if u.kind in ("count", "min", "max", "select")]
        if not defined:
            return None
        newest = max(defined, key=lambda u: u.serial)
        if newest.kind == "count":
            counts = next(group for group in _counts_by_subject(x) if newest in group)
            least, most = (self.span(x.without(counts) + newest.selection.size * w, depth) for w in _weights(x, counts))
            return Span(least.low, most.high)
        factor = x.terms[newest]
        a, b = (self.span(x.without([newest]) + choice * factor, depth) for choice in newest.operands[-2:])
        if newest.kind == "select":
            return a.hull(b)
        extreme = min if (newest.kind == "min") == (factor > 0) else max
        return Span(extreme(a.low, b.low), extreme(a.high, b.high))

    def simplified(self, x: Extent) -> Extent:
        """Masks that share out all the elements count as their number, and an extent with one value is that int."""
        if isinstance(x, int):
            return x
        for counts in _counts_by_subject(x):
            least, most = _weights(x, counts)
            if least == most:
                return self.simplified(x.without(counts) + counts[0].selection.size * most)
        low, high = self.span(x)
        return low if low == high else x

    def may_equal(self, x: Extent, value: int) -> bool:
        return self.span(x).covers(Span(value, value))

    def element(self, array: Array, position: int, span: Span) -> Extent:
        unknown = Unknown(next(self._serials), "element", span, ())
        unknown.array, unknown.position = array, position
        return self.simplified(Linear({unknown: 1}))

    def count(self, flags: Array, selection: Selection) -> Extent:
        """The number of true elements of `flags`."""
        unknown = self._unknown("count", Span(0, self.span(selection.size).high), (), flags)
        unknown.array, unknown.selection = flags, selection
        return self.simplified(Linear({unknown: 1}))

    def _unknown(self, kind: Kind, span: Span, operands: tuple[Extent, ...], identity: Hashable) -> Unknown:
        if (kind, identity) not in self._defined:
            self._defined[kind, identity] = Unknown(next(self._serials), kind, span, operands)
        return self._defined[kind, identity]

    def _function(self, kind: Kind, span: Span, *operands: Extent) -> Extent:
        identity = frozenset(operands) if kind in ("min", "max", "mul") else operands
        return span.low if span.low == span.high else Linear({self._unknown(kind, span, operands, identity): 1})

    def minimum(self, a: Extent, b: Extent) -> Extent:
        low, high = self.span(a - b)
        span = Span(*map(min, self.span(a), self.span(b)))
        return a if high <= 0 else b if low >= 0 else self._function("min", span, a, b)

    def maximum(self, a: Extent, b: Extent) -> Extent:
        low, high = self.span(a - b)
        span = Span(*map(max, self.span(a), self.span(b)))
        return b if high <= 0 else a if low >= 0 else self._function("max", span, a, b)

    def multiply(self, a: Extent, b: Extent) -> Extent:
        if isinstance(b, int):
            return a * b
        return b * a if isinstance(a, int) else self._function("mul", self.span(a).times(self.span(b)), a, b)

    def product(self, factors: Iterable[Extent]) -> Extent:
        known, others = 1, []
        for factor in factors:
            if isinstance(factor, int):
                known *= factor
            else:
                others.append(factor)
        others.sort(key=lambda x: [(u.serial, c) for u, c in x.terms.items()])
        start: Extent = 1
        return functools.reduce(self.multiply, others, start) * known

    def floor_div(self, a: Extent, b: Extent) -> Extent:
        """The divisor must be positive."""
        if isinstance(b, int):
            if isinstance(a, int):
                return a // b
            if math.gcd(b, *a.terms.values()) == b:
                return Linear({u: c // b for u, c in a.terms.items()}, a.offset // b)
        quotients = [n // d for n in self.span(a) for d in self.span(b)]
        return self._function("div", Span(min(quotients), max(quotients)), a, b)

    def floor_mod(self, a: Extent, b: Extent) -> Extent:
        """The divisor must be positive."""
        if isinstance(b, int) and (isinstance(a, int) or math.gcd(b, *a.terms.values()) == b):
            return (a if isinstance(a, int) else a.offset) % b
        return self._function("mod", Span(0, self.span(b).high - 1), a, b)

    def less_equal(self, a: Extent, b: Extent) -> Extent:
        """1 or 0."""
        low, high = self.span(b - a)
        return self._function("flag", Span(int(low >= 0), int(high >= 0)), b - a)

    def less(self, a: Extent, b: Extent) -> Extent:
        return self.less_equal(a + 1, b)

    def equal(self, a: Extent, b: Extent) -> Extent:
        return self.minimum(self.less_equal(a, b), self.less_equal(b, a))

    def select(self, flag: Extent, a: Extent, b: Extent) -> Extent:
        if isinstance(flag, int) or a == b:
            return b if flag == 0 else a
        test = flag.lone_unknown
        if test and test.kind == "flag" and test.operands[0] in (b - a, b - a - 1):
            return self.minimum(a, b)
        if test and test.kind == "flag" and test.operands[0] in (a - b, a - b - 1):
            return self.maximum(a, b)
        return self._function("select", self.span(a).hull(self.span(b)), flag, a, b)

    def sum(self, extents: Iterable[Extent]) -> Extent:
        return self.simplified(total(extents))

    def common(self, *sizes: Extent) -> Extent:
        """The best known of sizes that must be equal."""
        return min(sizes, key=lambda size: (not isinstance(size, int), self.span(size).high))


def _counts_by_subject(x: Linear) -> Iterable[list[Unknown]]:
    groups: dict[Hashable, list[Unknown]] = {}
    for unknown in x.terms:
        if unknown.kind == "count":
            groups.setdefault(unknown.selection.subject, []).append(unknown)
    return groups.values()


def _weights(x: Linear, counts: list[Unknown]) -> Span:
    return weight_span([(u.selection, x.terms[u]) for u in counts])
