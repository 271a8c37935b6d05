"""Conditionals and loops. A size that they may change passes through them as one more scalar."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from toco_py.analysis.dynamic_sizes import first_open_size
from toco_py.analysis.liveness import live_operators
from toco_py.ir import dtypes
from toco_py.ir.dtypes import DType, int32
from toco_py.ir.model import Array, Graph
from toco_py.ops import control
from toco_py.ops.elementwise import And, Less, LessEqual
from toco_py.ops.shapes import Reshaping
from toco_py.passes.static_shapes.builder import MAX_BOUND, NoBound, Padded
from toco_py.passes.static_shapes.extents import Extent, Linear, Span
from toco_py.passes.static_shapes.padder import Padder, PaddingRules
from toco_py.passes.static_shapes.values import INT32_SPAN

MAX_WIDENINGS = 12

rules = PaddingRules()


class Slot(NamedTuple):
    """What holds of a result in both branches, or of a loop variable on every trip."""

    dtype: DType
    rank: int
    quantities: list[Extent | Span]  # see `_quantities`. One that varies is known by its span.

    @property
    def varying_axes(self) -> dict[int, Span]:
        return {axis: size for axis, size in enumerate(self.quantities[: self.rank]) if isinstance(size, Span)}

    def lengths(self, p: Padder) -> list[int]:
        sizes = self.quantities[: self.rank]
        if any(span.high > MAX_BOUND for span in self.varying_axes.values()):
            raise NoBound(p.source)
        return [max(size.high, 0) if isinstance(size, Span) else p.bound(size) for size in sizes]


def _quantities(p: Padder, x: Padded) -> list[Extent]:
    """The sizes; and then the value of an integer scalar, which may become a size or count the trips."""
    is_counter = x.array.rank == 0 and x.array.dtype in (int32, dtypes.int64)
    return [*x.sizes, *(p.extents(x) if is_counter else ())]


def _flattened(p: Padder, values: Sequence[Padded], slots: Sequence[Slot]) -> list[Array]:
    arrays = []
    for x, slot in zip(values, slots):
        arrays.append(p.with_lengths(x.array, slot.lengths(p)))
        arrays += [p.array(p.size(x.sizes[axis]), int32) for axis in slot.varying_axes]
    return arrays


def _restored(p: Padder, arrays: Sequence[Array], slots: Sequence[Slot]) -> list[Padded]:
    values, remaining = [], iter(arrays)
    for slot in slots:
        array = next(remaining)
        sizes = [
            p.algebra.element(next(remaining), 0, size) if isinstance(size, Span) else size
            for size in slot.quantities[: slot.rank]
        ]
        for value in slot.quantities[slot.rank :]:
            if isinstance(value, Span):
                p.values.assume(array, value)
            else:
                array = p.values.record(array, [value])
        values.append(p.padded(array, sizes))
    return values


@rules(control.If, control.While)
def already_static(p: Padder, op: control.ControlFlow, *operands: Padded) -> list[Padded] | None:
    """Finding bounds traces a loop several times, which in a nest of loops multiplies."""
    arrays = [x.array for x in operands]
    is_open = any(x.padded_axes for x in operands) or not all(x.is_static for x in p.operator.inputs)
    if is_open or not p.in_subgraph or any(map(first_open_size, op.subgraphs)):
        return None
    if not all(y.is_static for y in p.operator.outputs):
        return None
    return [Padded.whole(y) for y in op.retrace(p, p.operator, arrays, range(len(p.operator.outputs)))]


@rules(control.If)
def conditional(p: Padder, op: control.If, predicate: Padded, *captures: Padded) -> list[Padded]:
    if predicate.array.constant:
        return p.run(op.then_branch if predicate.array.value else op.else_branch, captures)
    scopes, results = [], []
    for graph in op.subgraphs:
        with p.inside() as scope:
            scopes.append(scope)
            results.append(p.run(graph, captures))
    span = p.algebra.span
    slots = [
        Slot(x.array.dtype, x.array.rank, [a if a == b else span(a).hull(span(b)) for a, b in pairs])
        for x, y in zip(*results)
        for pairs in [zip(_quantities(p, x), _quantities(p, y))]
    ]
    branches = []
    for scope, values in zip(scopes, results):
        with p.inside(scope):
            branches.append(scope.finish([], _flattened(p, values, slots)))
    return _restored(p, p.apply(control.If(*branches), [predicate.array, *control.capture(branches)]), slots)


@rules(control.While)
def loop(p: Padder, op: control.While, *operands: Padded) -> list[Padded]:
    count = len(op.body.outputs)
    initial, fixed = list(operands[:count]), list(operands[count:])
    margins = _margins(op.condition)
    slots = [Slot(x.array.dtype, x.array.rank, [*_quantities(p, x)]) for x in initial]
    for _ in range(MAX_WIDENINGS):
        entered = _on_entry(p, margins, slots, fixed)
        if entered is None:
            return initial
        proved, guessed = _after_a_trip(p, op.body, margins, initial, fixed, slots, entered)
        if guessed == slots:
            break
        slots = guessed
    else:
        raise NoBound(p.source)
    entered = _on_entry(p, margins, proved, fixed) or proved

    def condition(*arrays: Array) -> Array:
        return p.run(op.condition, _restored(p, arrays, proved) + fixed)[0].array

    def body(*arrays: Array) -> list[Array]:
        return _flattened(p, p.run(op.body, _restored(p, arrays, entered) + fixed), proved)

    arrays = _flattened(p, initial, proved)
    return _restored(p, control.while_loop(p, condition, body, arrays, [x.shape for x in arrays]), proved)


class Margins(NamedTuple):
    """The comparisons of integers that a loop's condition needs to be true."""

    graph: Graph  # gives both sides of each
    strict: list[bool]

    def at(self, p: Padder, operands: Sequence[Padded]) -> list[Extent]:
        """For each, a number that is negative when it is false."""
        sides = [p.extents(x)[0] for x in p.run(self.graph, operands)]
        return [right - left - int(strict) for left, right, strict in zip(sides[::2], sides[1::2], self.strict)]


def _margins(condition: Graph) -> Margins:
    sides: list[Array] = []
    strict, needed = [], list(condition.outputs)
    for x in needed:
        if both := x.made_by(And):
            needed += [y for y in both.inputs if y not in needed]
        elif reshape := x.made_by(Reshaping):
            needed.append(reshape.inputs[0])
        elif (test := x.made_by((Less, LessEqual))) and dtypes.is_integer(test.inputs[0].dtype) and x.size == 1:
            sides += test.inputs
            strict.append(isinstance(test.op, Less))
    return Margins(Graph(condition.inputs, sides, live_operators(condition.operators, sides)), strict)


def _parameters(p: Padder, slots: Sequence[Slot]) -> list[Array]:
    return [
        x
        for slot in slots
        for x in (Array(slot.dtype, tuple(slot.lengths(p))), *(Array(int32, ()) for _ in slot.varying_axes))
    ]


def _on_entry(p: Padder, margins: Margins, slots: Sequence[Slot], fixed: list[Padded]) -> list[Slot] | None:
    """The slots where the condition holds, or None if it cannot."""
    with p.inside():
        variables = _restored(p, _parameters(p, slots), slots)
        found = margins.at(p, variables + fixed)
    if any(p.algebra.span(margin).high < 0 for margin in found):
        return None

    def narrowed(span: Span, x: Extent) -> Span:
        unknown = x.lone_unknown if isinstance(x, Linear) else None
        for margin in found:
            if unknown and isinstance(margin, Linear) and (factor := margin.terms.get(unknown)):
                most = p.algebra.span(margin.without([unknown])).high // abs(factor)
                span = span.within(Span(-most, span.high) if factor > 0 else Span(span.low, most))
        return span if span.low <= span.high else Span(span.high, span.high)

    return [
        slot._replace(quantities=[narrowed(q, x) if isinstance(q, Span) else q for q, x in pairs])
        for slot, variable in zip(slots, variables)
        for pairs in [zip(slot.quantities, _quantities(p, variable))]
    ]


def _after_a_trip(
    p: Padder,
    body: Graph,
    margins: Margins,
    initial: list[Padded],
    fixed: list[Padded],
    slots: Sequence[Slot],
    entered: Sequence[Slot],
) -> tuple[list[Slot], list[Slot]]:
    """What follows if `slots` hold on every trip; and what to assume next, which is `slots` again if they do."""
    span = p.algebra.span
    with p.inside():
        before = _restored(p, _parameters(p, slots), entered)
        after = p.run(body, before + fixed)
        firsts, olds, news = (margins.at(p, variables + fixed) for variables in (initial, before, after))
    paces = [(first, span(old - new).low) for first, old, new in zip(firsts, olds, news)]
    trips = min((max(span(first).high // pace + 1, 0) for first, pace in paces if pace > 0), default=None)
    proved, guessed = [], []
    for slot, *states in zip(slots, initial, before, after):
        columns = enumerate(zip(slot.quantities, *(_quantities(p, x) for x in states)))
        pairs = [_reach(p, q, first, old, new, trips, at < slot.rank) for at, (q, first, old, new) in columns]
        proved.append(slot._replace(quantities=[pair[0] for pair in pairs]))
        guessed.append(slot._replace(quantities=[pair[1] for pair in pairs]))
    return proved, guessed


def _reach(
    p: Padder, assumed: Extent | Span, first: Extent, old: Extent, new: Extent, trips: int | None, is_size: bool
) -> tuple[Extent | Span, Extent | Span]:
    if not isinstance(assumed, Span) and new == assumed:
        return assumed, assumed
    span = p.algebra.span
    start, step, seen = span(first), span(new - old), span(first).hull(span(new))
    many = 1 << 64 if trips is None else trips
    drift = Span(start.low + many * min(step.low, 0), start.high + many * max(step.high, 0))
    if is_size:
        drift, seen = (Span(max(each.low, 0), max(each.high, 0)) for each in (drift, seen))
    proved = drift.within(seen)
    if isinstance(assumed, Span) and assumed.covers(proved):
        return proved, assumed
    if is_size:  # without a number of trips, it may still stop growing
        guess = drift if drift.high <= MAX_BOUND else Span(drift.low, 2 * seen.high)
    else:
        guess = drift.within(INT32_SPAN.hull(seen))
    return proved, guess.hull(assumed if isinstance(assumed, Span) else start)
