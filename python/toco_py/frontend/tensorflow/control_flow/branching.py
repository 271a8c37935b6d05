"""Conditionals and loops over the importer's values, of which only the arrays reach If and While."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

from toco_py.errors import ConversionError, Invalid
from toco_py.frontend.tensorflow.control_flow.index_checks import drop_proven_checks
from toco_py.frontend.tensorflow.graph.values import Composite, Failure, SizeLookup, required
from toco_py.ir import dtypes
from toco_py.ir.dims import Dim, Symbol
from toco_py.ir.model import Array, Graph
from toco_py.ops import control
from toco_py.ops.builder import Builder
from toco_py.ops.operands import require

Branch = Callable[[], Sequence[Any]]


def branch(b: Builder, predicate: Array, then_branch: Branch, else_branch: Branch) -> Sequence[Any]:
    source, predicate = b.source, truth(b, predicate)
    if predicate.constant:
        return then_branch() if predicate.value else else_branch()
    sides = [_Side(b, then_branch), _Side(b, else_branch)]
    if len(sides[0].values) != len(sides[1].values):
        raise Invalid("the branches give different numbers of results")
    for side, other in (sides, sides[::-1], sides):  # the second may come out wider than the first
        side.fit(b, other, predicate)
    results = [_conflict(source, x, y) or x for x, y in zip(sides[0].values, sides[1].values)]
    carried = [at for at, x in enumerate(results) if _is_carried(x) and x is not sides[1].values[at]]
    graphs = [side.graph(carried) for side in sides]
    outputs = iter(b.apply(control.If(*graphs), [predicate, *control.capture(graphs)]))
    for at in carried:
        results[at] = _rebuilt(results[at], outputs)
    return results


def case(b: Builder, index: Array, branches: Sequence[Branch]) -> Sequence[Any]:
    """An index out of range takes the last branch."""
    index = b.reshape(index, [])

    def among(first: int, last: int) -> Sequence[Any]:
        if first == last:
            return branches[first]()
        middle = (first + last) // 2
        is_low = (index <= middle) & (index >= 0)
        return branch(b, is_low, lambda: among(first, middle), lambda: among(middle + 1, last))

    return among(0, len(branches) - 1)


def truth(b: Builder, x: Array) -> Array:
    """A scalar is true unless it is zero or the empty string; any other tensor, unless it has no elements."""
    require(type(x) is Array, f"the predicate is {x}, not a tensor")
    if x.rank:
        return b.prod(b.shape(x)) > 0
    return x if x.dtype == dtypes.bool_ else b.not_equal(x, 0)


class _Side:
    """A traced branch that can still be added to."""

    def __init__(self, b: Builder, function: Branch) -> None:
        with b.inside() as self.scope:
            self.values = list(function())

    def fit(self, b: Builder, other: _Side, predicate: Array) -> None:
        sizes = _sizes_in(b, control.outer_arrays(other.scope.draft([], _arrays(other.values))))

        def fitted(x: Any, y: Any) -> Any:
            if type(x) is Failure and type(y) is Array and x.fails_in_tensorflow():
                # An index out of range, so that the runtime fails where TensorFlow does.
                element = b.full([1], 0, y.dtype)
                failing = b.gather(element, b.cast(predicate, dtypes.int32) + 1)
                return b.broadcast_to(failing, [size if type(size) is int else 1 for size in y.shape])
            return _widened(b, x, y, sizes)

        with b.inside(self.scope):
            self.values = [fitted(x, y) for x, y in zip(self.values, other.values)]

    def graph(self, carried: Sequence[int]) -> Graph:
        return self.scope.finish([], _arrays(self.values[at] for at in carried))


class _Restart(Exception):
    """A trace of a loop's body showed that the variables must start in another form."""

    def __init__(self, results: Sequence[Any], outer: Sequence[Array]) -> None:
        self.results, self.outer = results, outer


class _Peel(Exception):
    """The first trip differs from the others, and is better run before the loop."""


def loop(
    b: Builder,
    test: Callable[[Sequence[Any]], Any],
    body: Callable[[Sequence[Any], Sequence[int] | None], Sequence[Any]],
    initial: Sequence[Any],
    fixed: Collection[int],
    tested: Sequence[int],
    may_peel: bool = True,
) -> Sequence[Any]:
    """The variables' last values.

    The body returns the variables whose indices it is given, or for None runs whole. It is known to pass the `fixed`
    ones through, and the test reads only the `tested` ones.
    """
    source, state = b.source, list(initial)

    def condition(values: Sequence[Any]) -> Array:
        return truth(b, required(test(values)))

    def after_one_trip() -> Array:
        following = dict(zip(tested, body(state, tested)))
        return condition([following.get(at, x) for at, x in enumerate(state)])

    first = control.outcome(b, lambda: condition(state))
    if first is False:
        return state
    if first and control.outcome(b, after_one_trip) is False:
        return body(state, None)

    def with_arrays(arrays: Iterable[Array]) -> list[Any]:
        pending = iter(arrays)
        return [_rebuilt(x, pending) if at in carried else x for at, x in enumerate(state)]

    def step(*arrays: Array) -> list[Array]:
        before = with_arrays(arrays)
        after = list(body(before, None))
        if len(after) != len(before):
            raise Invalid(f"the body takes {len(before)} values, but returns {len(after)}")
        sizes = _sizes_in(b, arrays)
        after = [x if at in fixed else _widened(b, y, x, sizes) for at, (x, y) in enumerate(zip(before, after))]
        pairs = [(x, y) for x, y in zip(before, after) if type(x) is type(y) is Array]
        gains_rank = first and any(x.rank != y.rank for x, y in pairs)
        fills_list = any(isinstance(x, Composite) and x is not y for x, y in zip(before, after))
        if may_peel and (gains_rank or (fills_list and any(_is_broadcast(x, y) for x, y in pairs))):
            raise _Peel
        if any(type(x) is not Failure and _conflict(source, x, y) for x, y in zip(before, after)):
            raise _Restart(after, control.outer_arrays(b.draft(arrays, _arrays(after))))
        return _arrays(after[at] for at in carried)

    def peeled() -> Sequence[Any]:
        following = body(initial, None)
        b.source = source
        return loop(b, test, body, following, fixed, tested, may_peel=False)

    while True:
        carried = dict.fromkeys(at for at, x in enumerate(state) if at not in fixed and _is_carried(x))
        start = _arrays(state[at] for at in carried)
        try:
            final = control.while_loop(
                b, lambda *arrays: condition(with_arrays(arrays)), step, start, on_traced=drop_proven_checks
            )
            return with_arrays(final)
        except _Peel:
            b.source = source
            return branch(b, condition(initial), peeled, lambda: initial)
        except _Restart as restart:
            b.source, sizes = source, _sizes_in(b, [*start, *restart.outer])
            for at, (x, y) in enumerate(zip(state, restart.results)):
                if type(x) is not Failure and _conflict(source, x, y):
                    wider = _widened(b, x, y, sizes)
                    state[at] = wider if _form(wider) != _form(x) else _conflict(source, x, y)


def _is_broadcast(x: Array, y: Array) -> bool:
    """Whether y broadcasts an open size of x with another, as a fed state's batch with the data's. That settles."""
    return any(
        isinstance(new, Symbol) and new != old and old in (new.broadcast_of or ()) for old, new in zip(x.shape, y.shape)
    )


def _is_carried(value: Any) -> bool:
    return isinstance(value, Array | Composite)


def _arrays(values: Iterable[Any]) -> list[Array]:
    return [x for value in values if _is_carried(value) for x in ([value] if type(value) is Array else value.arrays())]


def _rebuilt(value: Any, arrays: Iterator[Array]) -> Any:
    return next(arrays) if type(value) is Array else value.with_arrays(arrays)


def _form(value: Any) -> object:
    return (value.dtype, value.rank) if type(value) is Array else value.form() if _is_carried(value) else value


def _widened(b: Builder, x: Any, y: Any, sizes: SizeLookup) -> Any:
    if type(x) is Array and isinstance(y, Composite):
        x = y.standing_for(x)
    return x.widened(b, y, sizes) if isinstance(x, Composite) else x


def _conflict(source: str, x: Any, y: Any) -> Failure | None:
    """Why one tensor cannot be x at one time and y at another."""
    if Failure in (type(x), type(y)):
        return Failure(None, [value for value in (x, y) if type(value) is Failure])
    if _form(x) == _form(y):
        return None
    problem = f"a value is either {x} or {y}, depending on the data; its type, rank and identity must be fixed"
    return Failure(ConversionError(f"node {source!r}: {problem}.", [source]))


def _sizes_in(b: Builder, arrays: Sequence[Array]) -> SizeLookup:
    """Finds a dimension among the shapes and the known elements of arrays that are in scope."""

    @functools.cache
    def size_of(dim: Dim) -> Any:
        if type(dim) is int:
            return dim
        for x in arrays:
            if dim in x.shape:
                return b.dim(x, x.shape.index(dim))
            if x.known is not None and dim in x.elements():
                return b.cast(b.pick(b.reshape(x, [-1]), x.elements().index(dim)), dtypes.int32)
        return None

    return size_of
