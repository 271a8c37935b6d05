"""The elements of small integer arrays as extents, and extents as arrays."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence

import numpy as np

from toco_py.analysis.bounds import integer_bounds
from toco_py.ir import dtypes
from toco_py.ir.dtypes import INT32_MAX, int32
from toco_py.ir.model import Array, Size
from toco_py.ir.op import Op
from toco_py.ops import elementwise, reductions
from toco_py.ops.builder import Builder
from toco_py.passes.static_shapes.algebra import Algebra
from toco_py.passes.static_shapes.extents import Extent, Span, Unknown

MAX_TRACKED = 16  # the paddings of an array of rank 8
MAX_ADDED = 2  # more terms are stacked and summed, which can be batched
INT32_SPAN = Span(-INT32_MAX - 1, INT32_MAX)


def is_tracked(x: Array) -> bool:
    return x.dtype.kind in "iub" and x.static_size() <= MAX_TRACKED


class Values:
    """Of the arrays of the static graph. A bool is 0 or 1."""

    def __init__(self, b: Builder, algebra: Algebra) -> None:
        self._b, self._algebra = b, algebra
        self._known: dict[Array, list[Extent]] = {}
        a = algebra
        self._functions: dict[type[Op], Callable[..., Extent | None]] = {
            **dict.fromkeys([elementwise.Add, reductions.Sum], operator.add),
            **dict.fromkeys([elementwise.Mul, reductions.Prod], a.multiply),
            **dict.fromkeys([elementwise.Minimum, elementwise.And, reductions.Min, reductions.AllOf], a.minimum),
            **dict.fromkeys([elementwise.Maximum, elementwise.Or, reductions.Max, reductions.AnyOf], a.maximum),
            elementwise.Sub: operator.sub,
            elementwise.Neg: operator.neg,
            elementwise.Not: lambda x: 1 - x,
            elementwise.Less: a.less,
            elementwise.LessEqual: a.less_equal,
            elementwise.Equal: a.equal,
            elementwise.NotEqual: lambda x, y: 1 - a.equal(x, y),
            elementwise.Select: a.select,
            elementwise.Cast: lambda x: x,
            elementwise.FloorDiv: lambda x, y: a.floor_div(x, y) if a.span(y).low > 0 else None,
            elementwise.FloorMod: lambda x, y: a.floor_mod(x, y) if a.span(y).low > 0 else None,
            elementwise.Div: lambda x, y: a.floor_div(x, y) if a.span(x).low >= 0 < a.span(y).low else None,
        }

    def of(self, x: Array) -> list[Extent]:
        """In row-major order."""
        if x.constant:
            return [int(element) for element in x.value.flat]
        if x not in self._known:
            self.assume(x, Span(*integer_bounds(x)))
        return self._known[x]

    def assume(self, x: Array, span: Span) -> None:
        self._known.setdefault(x, [self._algebra.element(x, at, span) for at in range(x.static_size())])

    def record(self, x: Array, elements: Sequence[Extent]) -> Array:
        """The array, or a constant if all its elements are known."""
        elements = [self._algebra.simplified(element) for element in elements]
        if all(isinstance(element, int) for element in elements):
            return self._b.constant(np.reshape(np.array(elements), x.static_shape), x.dtype)
        self._known.setdefault(x, elements)
        return x

    def propagate(self, op: Op, inputs: Sequence[Array], y: Array) -> Array:
        """Works out the elements of an op's output from those of its inputs, where nothing can wrap round."""
        if y.constant or not is_tracked(y) or not all(map(self._fits_int32, inputs)):
            return y
        found = self._apply(op, inputs)
        elements = [None] if found is None else np.ravel(np.asarray(found, object)).tolist()
        limits = INT32_SPAN.within(Span(*integer_bounds(Array(y.dtype, ()))))
        spans = (None if element is None else self._algebra.span(element) for element in elements)
        return self.record(y, elements) if all(span and limits.covers(span) for span in spans) else y  # type: ignore[arg-type]

    def _fits_int32(self, x: Array) -> bool:
        """Extents are computed in int32."""
        return is_tracked(x) and all(INT32_SPAN.covers(self._algebra.span(element)) for element in self.of(x))

    def _apply(self, op: Op, inputs: Sequence[Array]) -> object:
        operands = [np.array(self.of(x), object).reshape(x.static_shape) for x in inputs]
        function = self._functions.get(type(op))
        if function and isinstance(op, reductions.Reduce):
            return np.frompyfunc(function, 2, 1, identity=None).reduce(operands[0], op.axes)
        if function:
            return np.frompyfunc(function, len(inputs), 1)(*operands)
        moved = range(len(inputs))[op.moves or slice(0)]
        if moved and all(at in moved or x.constant for at, x in enumerate(inputs)):
            return op.evaluate(*[operands[at] if at in moved else x.value for at, x in enumerate(inputs)])
        return None

    def size(self, x: Extent) -> Size:
        """An int, or the int32 scalar that holds the extent."""
        if isinstance(x, int):
            return x
        terms = sorted(x.terms.items(), key=lambda term: term[0].serial)
        parts = [self._computed(unknown) * coefficient for unknown, coefficient in terms]
        total = self._b.sum(self._b.stack(parts)) if len(parts) > MAX_ADDED else functools.reduce(operator.add, parts)
        return total + x.offset

    def _computed(self, unknown: Unknown) -> Array:
        b = self._b
        if unknown.kind == "element":
            return b.cast(b.pick(b.reshape(unknown.array, [-1]), unknown.position), int32)
        if unknown.kind == "count":
            return b.sum(b.cast(unknown.array, int32))
        operands = [b.array(self.size(operand), int32) for operand in unknown.operands]
        if unknown.kind == "flag":
            return b.cast(operands[0] >= 0, int32)
        if unknown.kind == "select":
            return b.select(b.cast(operands[0], dtypes.bool_), *operands[1:])
        functions = {"min": b.minimum, "max": b.maximum, "mul": b.mul, "div": b.floor_div, "mod": b.floor_mod}
        return functions[unknown.kind](*operands)
