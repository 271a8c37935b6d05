"""Seeded, plausible inputs for a model that came without any. The interpreter tries each before it is used."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from toco_py.errors import ConversionError
from toco_py.frontend.tensorflow.graph.source import Source
from toco_py.ir import dtypes
from toco_py.ir.model import Array, Graph, Operator
from toco_py.ops.elementwise import Cast
from toco_py.ops.image import Pool
from toco_py.ops.indexing import Gather
from toco_py.ops.linear import Convolution
from toco_py.ops.slicing import Slice
from toco_py.validate.branches import Branches, Outcome, outcomes
from toco_py.validate.metrics import is_real, real_value, stored_value
from toco_py.validate.nodes import node_named
from toco_py.validate.tensorflow_child import Values
from toco_py.validate.time_limit import TimedInterpreter, TimedOut

# Sizes to try in turn for open dimensions after the first: those likely to suit an image, and those for anything else.
IMAGE_SIZES = [(64, 96), (128, 64), *((n, n) for n in (32, 28, 64, 96, 128, 224, 256, 299, 416, 512, 3, 1))]
OTHER_SIZES = [(n, n) for n in (5, 12, 32, 64, 128, 1024, 16000, 2, 1)]
MAX_ELEMENTS = 1 << 24
MAX_LOOP_WORK, STEP_WORK = 200_000_000, 1000  # in elements computed; a step costs as much as a thousand
MAX_SEARCH_WORK, MAX_SEARCH_RUNS, MAX_BRANCH_SAMPLES = 200_000_000, 1000, 40
MAX_RESIZED_ELEMENTS, MAX_ALTERNATIVES = 1 << 18, 16
SAMPLE_RATE = 16000
WORDS = np.array([b"the", b"a", b"model", b"1", b"x y"], object)
Sizes = tuple[int, tuple[int, int]]  # for an open first dimension, and for the others


class InputGenerator:
    """`final` gives the ranges of quantised inputs."""

    def __init__(self, graph: Graph, final: Graph, source: Source) -> None:
        self.graph, self.final = graph, final
        self.bounds, self.branches = _index_bounds(graph), Branches(graph, source)
        self.sample_rates = _sample_rates(graph, source, self.branches.sources)
        has_image = any(x.rank == 4 or (x.rank == 3 and x.shape[2] in (1, 3)) for x in graph.inputs)
        self.pairs = IMAGE_SIZES if has_image else OTHER_SIZES
        self.problems: list[str] = []
        self.seen: set[Outcome] = set()

    def samples(self, count: int) -> list[Values]:
        """With two different open sizes, where the model takes them."""
        pairs = self.pairs
        found = self._first_fitting([*((1, pair) for pair in pairs), *((pair[0], pair) for pair in pairs)], seed=0)
        if found is None:
            raise _no_inputs(self.problems[0] if self.problems else "they would be too large.")
        (batch, pair), sample = found
        larger = (2 * pair[0], 2 * pair[1]) if pair[0] == pair[1] else pair[::-1]
        sizes = [(2 * batch, larger), (batch, larger), (2 * batch, pair), (batch, pair)]
        others = [self._first_fitting(sizes, seed) for seed in range(1, count)]
        return [sample, *(other[1] for other in others if other)]

    def for_other_branches(self, samples: Sequence[Values]) -> list[Values]:
        resized = list(self._of_other_sizes())
        return [*resized, *self._with_each_index(samples[0]), *self._searched([*resized, *samples])]

    def _of_other_sizes(self) -> Iterator[Values]:
        """For conditions on a shape."""
        tried = {_shapes(self.graph.inputs, (1, self.pairs[0]))}
        for sizes in [(8, self.pairs[0]), (1, (1, 1)), (1, self.pairs[4]), (1, self.pairs[5]), (65, self.pairs[0])]:
            missed, shapes = self.branches.missed_by_size(self.seen), _shapes(self.graph.inputs, sizes)
            if missed and shapes not in tried and sum(map(math.prod, shapes)) <= MAX_RESIZED_ELEMENTS:
                tried.add(shapes)
                found = self._first_fitting([sizes], seed=1)
                if found and not missed.isdisjoint(self.seen):
                    yield found[1]

    def _with_each_index(self, sample: Values) -> Iterator[Values]:
        """A lone index into a few computed alternatives is a Case in all but name."""
        for at, x in enumerate(self.graph.inputs):
            if x.size == 1 and dtypes.is_integer(x.dtype) and self.bounds.get(x, math.inf) <= MAX_ALTERNATIVES:
                for index in set(range(self.bounds[x])) - {sample[at].item()}:
                    variation = [*sample[:at], np.full_like(sample[at], index), *sample[at + 1 :]]
                    if _Trial(MAX_LOOP_WORK).accepts(self.graph, variation):
                        yield variation

    def _searched(self, samples: Sequence[Values]) -> list[Values]:
        """A greedy search: a variation that gives a condition a new value is kept, and is varied in turn."""
        kept: list[Values] = []
        pending, work = list(samples), 0
        while pending and (wanted := self.branches.wanted(self.seen)):
            for variation in self.branches.variations(pending.pop(), wanted):
                if work > MAX_SEARCH_WORK or len(kept) == MAX_BRANCH_SAMPLES or not wanted:
                    return kept
                sample = [_representable(y, value) for y, value in zip(self.final.inputs, variation)]
                trial = _Trial(MAX_SEARCH_WORK // 20)
                if trial.accepts(self.graph, sample) and not wanted.isdisjoint(trial.outcomes):
                    kept.append(sample)
                    pending.append(sample)
                    self.seen |= trial.outcomes
                    wanted = self.branches.wanted(self.seen)
                work += max(trial.work, MAX_SEARCH_WORK // MAX_SEARCH_RUNS)
        return kept

    def _first_fitting(self, candidates: Iterable[Sizes], seed: int) -> tuple[Sizes, Values] | None:
        inputs = self.graph.inputs
        distinct: dict[tuple[tuple[int, ...], ...], Sizes] = {}
        for sizes in candidates:
            distinct.setdefault(_shapes(inputs, sizes), sizes)
        for shapes, sizes in distinct.items():
            small = all(x.is_static or math.prod(shape) <= MAX_ELEMENTS for x, shape in zip(inputs, shapes))
            if small and (sample := self._sample(shapes, seed)) is not None:
                return sizes, sample
        return None

    def _sample(self, shapes: Sequence[tuple[int, ...]], seed: int) -> Values | None:
        """The most varied values that the model takes without failing, and if possible without an undefined value."""
        inputs = self.graph.inputs
        integers = [(0, 256), (0, 2), (1, 2), (0, 1)] if any(x.dtype.kind in "iu" for x in inputs) else [(0, 1)]
        for span in integers:
            usable = None
            for is_signed in (True, False) if seed else (False,):
                random = np.random.default_rng(seed)
                sample = [
                    np.full(shape, self.sample_rates[x], x.dtype)
                    if x in self.sample_rates
                    else _values(random, x, y, shape, is_signed, span, self.bounds.get(x))
                    for x, y, shape in zip(inputs, self.final.inputs, shapes)
                ]
                trial = _Trial(MAX_LOOP_WORK)
                try:
                    trial.run(self.graph, sample)
                except _EndlessLoop as node:
                    raise _no_inputs(f"the loop around node '{node}' does not end on them.") from None
                except TimedOut as error:
                    raise _no_inputs(str(error)) from None
                except (ConversionError, MemoryError) as error:
                    self.problems.append(str(error).rstrip(".") + ".")
                    break
                usable = sample, trial.outcomes
                if not trial.met_undefined:
                    break
            if usable:
                self.seen |= usable[1]
                return usable[0]
        return None


def _representable(final: Array, value: np.ndarray) -> np.ndarray:
    return real_value(final, stored_value(final, value)) if is_real(value) else value


def _sample_rates(graph: Graph, source: Source, sources: Mapping[Array, frozenset[Array]]) -> dict[Array, int]:
    """The inputs that tell an Mfcc its sample rate, which must be at least twice its highest frequency."""
    rates: dict[Array, int] = {}
    for operator in graph.walk():
        if isinstance(operator.op, Cast) and not operator.inputs[0].rank:
            lone = [x for x in sources[operator.inputs[0]] if x.size == 1]
            if lone and (node := node_named(source, operator.source)) and node.op == "Mfcc":
                least = math.ceil(2 * node.attr("upper_frequency_limit"))
                rates |= {x: max(least, rates.get(x, SAMPLE_RATE)) for x in lone}
    return rates


def _no_inputs(why: str) -> ConversionError:
    return ConversionError(f"cannot make up inputs that the model accepts: {why} Give --validation_data.")


def _shapes(inputs: Sequence[Array], sizes: Sizes) -> tuple[tuple[int, ...], ...]:
    def chosen(axis: int, rank: int) -> int:
        return sizes[0] if axis == 0 else 3 if (axis, rank) == (3, 4) else sizes[1][axis % 2]

    return tuple(tuple(n if type(n) is int else chosen(at, x.rank) for at, n in enumerate(x.shape)) for x in inputs)


def _index_bounds(graph: Graph) -> dict[Array, int]:
    """For what ends up as the indices of a Gather, or of a Slice of one row: the shortest axis that it indexes."""
    bounds: dict[Array, int] = {}
    for operator in reversed(graph.operators):
        op, inputs = operator.op, operator.inputs
        found = []
        if isinstance(op, Gather) and type(size := inputs[0].shape[op.axis]) is int:
            found.append((inputs[1], size))
        if isinstance(op, Slice):
            picked = zip(inputs[0].shape, operator.outputs[0].shape)
            found += [(inputs[1], size) for size, taken in picked if taken == 1 and type(size) is int and size > 1]
        if operator.outputs and operator.outputs[0] in bounds and (op.moves or len(inputs) == 1):
            found += [(x, bounds[operator.outputs[0]]) for x in inputs[op.moves or slice(None)]]
        for x, size in found:
            bounds[x] = min(size, bounds.get(x, size))
    return bounds


def _values(
    random: np.random.Generator,
    x: Array,
    final: Array,
    shape: tuple[int, ...],
    signed: bool,
    span: tuple[int, int],
    bound: int | None,
) -> np.ndarray:
    if final.quantization is not None and dtypes.is_float(x.dtype):
        limits = np.iinfo(final.dtype)
        return real_value(final, random.integers(limits.min, limits.max, shape, endpoint=True))
    if x.dtype == dtypes.string:
        return WORDS[random.integers(len(WORDS), size=shape), ...]
    if x.dtype == dtypes.bool_:  # a lone flag usually turns training on
        return np.asarray(random.random(shape) < (0.5 if shape else 0))
    if dtypes.is_integer(x.dtype):
        low, high = span
        if high > 2:  # indices, pixels, or counts and lengths
            low, high = (0, bound) if bound else (0, 128) if x.dtype.itemsize == 1 else (1, 5)
            high = 256 if x.dtype == dtypes.uint8 and not bound else min(high, np.iinfo(x.dtype).max)
        return np.asarray(random.integers(low, high, shape), x.dtype)
    if not shape:  # a lone number is often dropout's share to keep
        return np.asarray(1, x.dtype)
    values = random.standard_normal(shape) if signed else random.uniform(0.02, 1, shape)
    return (values + 1j * random.standard_normal(shape) if x.dtype.kind == "c" else values).astype(x.dtype)


def _overflows(operator: Operator, operands: Sequence[np.ndarray]) -> bool:
    if not (isinstance(operator.op, Cast) and dtypes.is_integer(operator.op.dtype) and operands[0].dtype.kind == "f"):
        return False
    limits, whole = np.iinfo(operator.op.dtype), np.trunc(operands[0])
    return bool(((whole < limits.min) | (whole > limits.max)).any())


class _EndlessLoop(Exception):
    pass


class _Trial(TimedInterpreter):
    """Notices NaNs and overflowing casts, on which runtimes differ, and gives up on a loop that does not end."""

    def __init__(self, max_loop_work: int) -> None:
        super().__init__(lambda x, value: self.outcomes.update(outcomes(x, value)))
        self.max_loop_work = max_loop_work
        self.outcomes: set[Outcome] = set()
        self.met_undefined = False
        self.seen: set[Operator] = set()
        self.work = self.loop_work = 0

    def accepts(self, graph: Graph, sample: Values) -> bool:
        try:
            results = self.run(graph, sample)
        except (_EndlessLoop, ConversionError, MemoryError):
            return False
        return not any(y.dtype.kind == "f" and np.isnan(y).any() for y in results)

    def step(self, operator: Operator, operands: list[np.ndarray]) -> list[np.ndarray]:
        results = super().step(operator, operands)
        work = STEP_WORK + sum(y.size for y in results)
        self.work += work
        self.loop_work += work if operator in self.seen else 0
        self.seen.add(operator)
        if self.loop_work > self.max_loop_work:
            raise _EndlessLoop(operator.source)
        if isinstance(operator.op, Pool | Convolution) and operands[0].size and not results[0].size:
            raise ConversionError(f"the input of node {operator.source!r} is smaller than its window")
        has_nan = any(y.dtype.kind == "f" and np.isnan(y).any() for y in results)
        self.met_undefined = self.met_undefined or has_nan or _overflows(operator, operands)
        return results
