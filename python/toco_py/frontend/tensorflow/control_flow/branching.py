"""Conditionals and loops over the importer's values, of which only the arrays reach If and While."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from toco_py.errors import ConversionError, Invalid
from toco_py.frontend.tensorflow.control_flow.index_checks import drop_proven_checks
from toco_py.frontend.tensorflow.graph.values import Composite, Failure, SizeLookup, Value, required_array
from toco_py.ir import dtypes
from toco_py.ir.dims import Dim, Symbol
from toco_py.ir.model import Array, Graph, Size
from toco_py.ops import control
from toco_py.ops.builder import Builder

Branch = Callable[[], Sequence[Value]]
MAX_FOLDED_TRIPS = 10


def branch(b: Builder, test: Value, then_branch: Branch, else_branch: Branch) -> Sequence[Value]:
    source, predicate = b.source, truth(b, test)
    if predicate.constant:
        return then_branch() if predicate.value else else_branch()
    sides = [_OpenBranch(b, then_branch), _OpenBranch(b, else_branch)]
    if len(sides[0].values) != len(sides[1].values):
        raise Invalid("the branches give different numbers of results")
    for side, other in (sides, sides[::-1], sides):  # the second may come out wider than the first
        side.fit(b, other, predicate)
    results = [_conflict(source, x, y) or x for x, y in zip(sides[0].values, sides[1].values)]
    carried = [at for at, x in enumerate(results) if _is_carried(x) and x is not sides[1].values[at]]
    graphs = [side.graph(carried) for side in sides]
    outputs = iter(b.apply(control.If(*graphs), [predicate, *control.capture(graphs)]))
    for at in carried:
        results[at] = rebuilt(results[at], outputs)
    return results


def case(b: Builder, index: Value, branches: Sequence[Branch]) -> Sequence[Value]:
    """An index out of range takes the last branch."""
    scalar = b.reshape(required_array(index, "the branch index"), [])

    def among(first: int, last: int) -> Sequence[Value]:
        if first == last:
            return branches[first]()
        middle = (first + last) // 2
        is_low = (scalar <= middle) & (scalar >= 0)
        return branch(b, is_low, lambda: among(first, middle), lambda: among(middle + 1, last))

    return among(0, len(branches) - 1)


def truth(b: Builder, predicate: Value) -> Array:
    """A scalar is true unless it is zero or the empty string; any other tensor, unless it has no elements."""
    x = required_array(predicate, "the predicate")
    if x.rank:
        return b.prod(b.shape(x)) > 0
    return x if x.dtype == dtypes.bool_ else b.not_equal(x, 0)


class _OpenBranch:
    """A traced branch that can still be added to."""

    def __init__(self, b: Builder, function: Branch) -> None:
        with b.inside() as self.scope:
            self.values = list(function())

    def fit(self, b: Builder, other: _OpenBranch, predicate: Array) -> None:
        sizes = _sizes_in(b, control.outer_arrays(other.scope.draft([], arrays_in(other.values))))

        def fitted(x: Value, y: Value) -> Value:
            if type(x) is Failure and type(y) is Array and x.fails_in_tensorflow():
                # An index out of range, so that the runtime fails where TensorFlow does.
                element = b.full([1], 0, y.dtype)
                failing = b.gather(element, b.cast(predicate, dtypes.int32) + 1)
                return b.broadcast_to(failing, [size if type(size) is int else 1 for size in y.shape])
            return _widened(b, x, y, sizes)

        with b.inside(self.scope):
            self.values = [fitted(x, y) for x, y in zip(self.values, other.values)]

    def graph(self, carried: Sequence[int]) -> Graph:
        return self.scope.finish([], arrays_in(self.values[at] for at in carried))


class _Retrace(Exception):
    """A trace of a loop's body showed that the variables must start in another form."""

    def __init__(self, results: Sequence[Value], outer: Sequence[Array]) -> None:
        self.results, self.outer = results, outer


class _PeelFirstIteration(Exception):
    """The first iteration differs from the others, and is better run before the loop."""


def folded_loop(
    b: Builder,
    test: Callable[[Sequence[Value]], Value],
    body: Callable[[Sequence[Value]], Sequence[Value]],
    initial: Sequence[Value],
) -> Sequence[Value] | None:
    """The last values of a short loop that reads only its variables, if those are constants all along.

    tf.norm computes a permutation in such a loop, with ranks that follow from the values.
    """
    state = initial
    with b.inside() as scope:
        for _ in range(MAX_FOLDED_TRIPS):
            if not all(map(_is_carried, state)) or not all(x.is_constant for x in arrays_in(state)):
                return None
            goes_on = truth(b, test(state))
            if not goes_on.constant or scope.finish([], []).operators:  # only effects are left in it
                return None
            if not goes_on.value:
                return state
            state = body(state)
    return None


def loop(
    b: Builder,
    test: Callable[[Sequence[Value]], Value],
    body: Callable[[Sequence[Value], Sequence[int] | None], Sequence[Value]],
    initial: Sequence[Value],
    fixed: Collection[int],
    tested: Sequence[int],
    may_peel: bool = True,
) -> Sequence[Value]:
    """The variables' last values.

    The body returns the variables whose indices it is given, or for None runs whole. It is known to pass the `fixed`
    ones through, and the test reads only the `tested` ones.
    """
    source, state = b.source, list(initial)

    def condition(values: Sequence[Value]) -> Array:
        return truth(b, test(values))

    def after_one_iteration() -> Array:
        following = dict(zip(tested, body(state, tested)))
        return condition([following.get(at, x) for at, x in enumerate(state)])

    first = control.outcome(b, lambda: condition(state))
    if first is False:
        return state
    if first and control.outcome(b, after_one_iteration) is False:
        return body(state, None)

    def with_arrays(arrays: Iterable[Array]) -> list[Value]:
        pending = iter(arrays)
        return [rebuilt(x, pending) if at in carried else x for at, x in enumerate(state)]

    def step(*arrays: Array) -> list[Array]:
        before = with_arrays(arrays)
        after = list(body(before, None))
        if len(after) != len(before):
            raise Invalid(f"the body takes {len(before)} values, but returns {len(after)}")
        sizes = _sizes_in(b, arrays)
        after = [x if at in fixed else _widened(b, y, x, sizes) for at, (x, y) in enumerate(zip(before, after))]
        pairs = [(x, y) for x, y in zip(before, after) if type(x) is Array and type(y) is Array]
        gains_rank = first and any(x.rank != y.rank for x, y in pairs)
        fills_list = any(isinstance(x, Composite) and x is not y for x, y in zip(before, after))
        if may_peel and (gains_rank or (fills_list and any(_is_broadcast(x, y) for x, y in pairs))):
            raise _PeelFirstIteration
        if any(type(x) is not Failure and _conflict(source, x, y) for x, y in zip(before, after)):
            raise _Retrace(after, control.outer_arrays(b.draft(arrays, arrays_in(after))))
        return arrays_in(after[at] for at in carried)

    def peeled() -> Sequence[Value]:
        following = body(initial, None)
        b.source = source
        return loop(b, test, body, following, fixed, tested, may_peel=False)

    while True:
        carried = dict.fromkeys(at for at, x in enumerate(state) if at not in fixed and _is_carried(x))
        start = arrays_in(state[at] for at in carried)
        try:
            final = control.while_loop(
                b, lambda *arrays: condition(with_arrays(arrays)), step, start, on_traced=drop_proven_checks
            )
            return with_arrays(final)
        except _PeelFirstIteration:
            b.source = source
            return branch(b, condition(initial), peeled, lambda: initial)
        except _Retrace as restart:
            b.source, sizes = source, _sizes_in(b, [*start, *restart.outer])
            for at, (x, y) in enumerate(zip(state, restart.results)):
                if type(x) is not Failure and (conflict := _conflict(source, x, y)):
                    wider = _widened(b, x, y, sizes)
                    state[at] = wider if form_of(wider) != form_of(x) else conflict


def _is_broadcast(x: Array, y: Array) -> bool:
    """Whether y broadcasts an open size of x, such as a state's batch with the data's. The size is then stable."""
    return any(
        isinstance(new, Symbol) and new != old and old in (new.broadcast_of or ()) for old, new in zip(x.shape, y.shape)
    )


def _is_carried(value: Value) -> bool:
    return isinstance(value, Array | Composite)


def arrays_in(values: Iterable[Value]) -> list[Array]:
    return [x for value in values for x in _arrays_of(value)]


def _arrays_of(value: Value) -> list[Array]:
    return [value] if type(value) is Array else value.arrays() if isinstance(value, Composite) else []


def rebuilt(value: Value, arrays: Iterator[Array]) -> Value:
    if isinstance(value, Composite):
        return value.with_arrays(arrays)
    return next(arrays) if type(value) is Array else value


def form_of(value: Value) -> object:
    return (
        (value.dtype, value.rank) if type(value) is Array else value.form() if isinstance(value, Composite) else value
    )


def _widened(b: Builder, x: Value, y: Value, sizes: SizeLookup) -> Value:
    if type(x) is Array and isinstance(y, Composite):
        x = y.standing_for(x)
    return x.widened(b, y, sizes) if isinstance(x, Composite) else x


def _conflict(source: str, x: Value, y: Value) -> Failure | None:
    """Why one tensor cannot be x at one time and y at another."""
    if Failure in (type(x), type(y)):
        return Failure(None, [value for value in (x, y) if type(value) is Failure])
    if form_of(x) == form_of(y):
        return None
    problem = f"a value is either {x} or {y}, depending on the data; its type, rank and identity must be fixed"
    return Failure(ConversionError(f"node {source!r}: {problem}.", [source]))


def _sizes_in(b: Builder, arrays: Sequence[Array]) -> SizeLookup:
    """Finds a dimension among the shapes and the known elements of arrays that are in scope."""

    @functools.cache
    def size_of(dim: Dim) -> Size | None:
        if type(dim) is int:
            return dim
        for x in arrays:
            if dim in x.shape:
                return b.dim(x, x.shape.index(dim))
            if x.known is not None and dim in x.elements():
                return b.cast(b.pick(b.reshape(x, [-1]), x.elements().index(dim)), dtypes.int32)
        return None

    return size_of
