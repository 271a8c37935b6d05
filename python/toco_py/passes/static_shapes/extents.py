"""Integers that only the run knows, as linear forms in unknowns."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from toco_py.ir.model import Array

# A "flag" is 1 if its operand is not negative, else 0. A "select" has a flag and two choices.
Kind: TypeAlias = "Literal['element', 'count', 'min', 'max', 'mul', 'div', 'mod', 'flag', 'select']"


class Span(NamedTuple):
    """The least and the greatest value."""

    low: int
    high: int

    def hull(self, other: Span) -> Span:
        return Span(min(self.low, other.low), max(self.high, other.high))

    def within(self, other: Span) -> Span:
        return Span(max(self.low, other.low), min(self.high, other.high))

    def covers(self, other: Span) -> bool:
        return self.low <= other.low and other.high <= self.high

    def times(self, other: Span) -> Span:
        products = [a * b for a in self for b in other]
        return Span(min(products), max(products))


class Test(NamedTuple):
    """A mask, as a function of the elements of `tested`."""

    tested: Array
    holds: Callable[[np.ndarray], np.ndarray]
    thresholds: tuple[float, ...] = ()


class Selection(NamedTuple):
    test: Test
    subject: Hashable  # equal for selections from the same elements
    size: Extent  # the number of those elements


class Unknown:
    """An element of an array, the number of true elements of a mask, or a function of extents that is not linear."""

    __slots__ = ("serial", "kind", "span", "operands", "array", "position", "selection")

    array: Array  # of an element or a count
    position: int  # of an element, in row-major order
    selection: Selection  # of a count

    def __init__(self, serial: int, kind: Kind, span: Span, operands: tuple[Extent, ...]) -> None:
        self.serial, self.kind, self.span, self.operands = serial, kind, span, operands


class Linear:
    """offset + the sum of coefficient * unknown. Two forms compare equal only when they are certainly equal."""

    __slots__ = ("terms", "offset", "_hash")

    def __init__(self, terms: dict[Unknown, int], offset: int = 0) -> None:
        self.terms, self.offset = terms, offset
        self._hash = hash((frozenset(terms.items()), offset))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Linear) and (self.terms, self.offset) == (other.terms, other.offset)

    def __add__(self, other: Extent) -> Extent:
        return total([self, other])

    def __mul__(self, factor: int) -> Extent:
        return Linear({u: c * factor for u, c in self.terms.items()}, self.offset * factor) if factor else 0

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Extent:
        return self * -1

    def __sub__(self, other: Extent) -> Extent:
        return self + -other

    def __rsub__(self, other: Extent) -> Extent:
        return -self + other

    def without(self, unknowns: Iterable[Unknown]) -> Extent:
        return self - Linear({u: self.terms[u] for u in unknowns})

    @property
    def lone_unknown(self) -> Unknown | None:
        """The unknown that this is equal to, if there is one."""
        first = next(iter(self.terms))
        return first if self.terms == {first: 1} and not self.offset else None


Extent: TypeAlias = "int | Linear"


def total(extents: Iterable[Extent]) -> Extent:
    terms: dict[Unknown, int] = {}
    offset = 0
    for extent in extents:
        if isinstance(extent, Linear):
            offset += extent.offset
            for unknown, coefficient in extent.terms.items():
                terms[unknown] = terms.get(unknown, 0) + coefficient
        else:
            offset += extent
    terms = {unknown: coefficient for unknown, coefficient in terms.items() if coefficient}
    return Linear(terms, offset) if terms else offset
