"""The values that a loop's counter takes. An index that cannot leave its axis needs no wrapping or clamping."""

from __future__ import annotations

from typing import TypeAlias

from toco_py.ir import dims, dtypes
from toco_py.ir.model import Array
from toco_py.ops.elementwise import Add, Mul, Sub

Span: TypeAlias = "tuple[dims.Dim, dims.Dim]"  # the least and the greatest value
MAX_SEARCH_DEPTH = 4


class Counters(dict[Array, Span]):
    def add(self, counter: Array, first: int, step: int, trips: dims.Dim) -> None:
        last = first + step * (trips - 1)
        if not isinstance(last, int) or abs(last) <= dtypes.INT32_MAX:
            self[counter] = (first, last) if step > 0 else (last, first)

    def span(self, x: Array, depth: int = MAX_SEARCH_DEPTH) -> Span | None:
        """Of an integer scalar that is a counter, a size, or a sum, difference or positive product of those."""
        if not self or x.rank or x.dtype.kind != "i" or x in self:
            return self.get(x)
        if (size := x.elements()[0]) is not None:
            return size, size
        step = x.made_by((Add, Sub, Mul)) if depth else None
        left, right = (self.span(operand, depth - 1) for operand in step.inputs) if step else (None, None)
        if step is None or left is None or right is None or x.dtype.itemsize < 4:
            return None
        if isinstance(step.op, Add):
            span = left[0] + right[0], left[1] + right[1]
        elif isinstance(step.op, Sub):
            span = left[0] - right[1], left[1] - right[0]
        elif dims.is_nonnegative(left[0]) and dims.is_nonnegative(right[0]):
            span = left[0] * right[0], left[1] * right[1]
        else:
            return None
        return None if any(isinstance(n, int) and abs(n) > dtypes.INT32_MAX for n in span) else span

    def is_within(self, x: Array, last: dims.Dim | None = None) -> bool:
        """Whether x is certainly from 0 to `last`."""
        span = self.span(x)
        return (
            span is not None and dims.is_nonnegative(span[0]) and (last is None or dims.is_nonnegative(last - span[1]))
        )
