"""Seeded, plausible inputs for a model that came without any. The interpreter tries each before it is used."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np

from toco_py.errors import ConversionError
from toco_py.interpreter import Interpreter
from toco_py.ir import dtypes
from toco_py.ir.model import Array, Graph, Operator, Signature
from toco_py.ops.image import Pool
from toco_py.ops.indexing import Gather
from toco_py.ops.linear import Convolution
from toco_py.validate.measures import real_value
from toco_py.validate.runtimes import Values

# Sizes to try in turn for open dimensions after the first: those likely to suit an image, and those for anything else.
IMAGE_SIZES = [(64, 96), (128, 64), *((n, n) for n in (32, 28, 64, 96, 128, 224, 256, 299, 416, 512, 3, 1))]
OTHER_SIZES = [(n, n) for n in (5, 12, 32, 64, 128, 1024, 16000, 2, 1)]
MOST_ELEMENTS = 1 << 24
MOST_LOOP_WORK, STEP_WORK = 200_000_000, 1000  # in elements computed; a step costs as much as a thousand
WORDS = np.array([b"the", b"a", b"model", b"1", b"x y"], object)
Sizes = tuple[int, tuple[int, int]]  # for an open first dimension, and for the others


def generate(signature: Signature, final: Graph) -> list[Values]:
    """Two samples, with different open sizes where the model takes them. `final` gives quantised inputs' ranges."""
    graph, bounds = signature.graph, _index_bounds(signature.graph)
    problems: list[str] = []

    def first_fitting(candidates: Iterable[Sizes], seed: int) -> tuple[Sizes, Values] | None:
        distinct: dict[tuple[tuple[int, ...], ...], Sizes] = {}
        for sizes in candidates:
            distinct.setdefault(_shapes(graph.inputs, sizes), sizes)
        for shapes, sizes in distinct.items():
            small = all(x.is_static or math.prod(shape) <= MOST_ELEMENTS for x, shape in zip(graph.inputs, shapes))
            if small and (sample := _sample(graph, final, shapes, bounds, problems, seed > 0, seed)) is not None:
                return sizes, sample
        return None

    has_image = any(x.rank == 4 or (x.rank == 3 and x.shape[2] in (1, 3)) for x in graph.inputs)
    pairs = IMAGE_SIZES if has_image else OTHER_SIZES
    found = first_fitting([*((1, pair) for pair in pairs), *((pair[0], pair) for pair in pairs)], seed=0)
    if found is None:
        raise _no_inputs(problems[0] if problems else "they would be too large.")
    (batch, pair), sample = found
    larger = (2 * pair[0], 2 * pair[1]) if pair[0] == pair[1] else pair[::-1]
    second = first_fitting([(2 * batch, larger), (batch, larger), (2 * batch, pair), (batch, pair)], seed=1)
    return [sample, second[1]] if second else [sample]


def _no_inputs(why: str) -> ConversionError:
    return ConversionError(f"cannot make up inputs that the model accepts: {why} Give --validation_data.")


def _shapes(inputs: Sequence[Array], sizes: Sizes) -> tuple[tuple[int, ...], ...]:
    def chosen(axis: int, rank: int) -> int:
        return sizes[0] if axis == 0 else 3 if (axis, rank) == (3, 4) else sizes[1][axis % 2]

    return tuple(tuple(n if type(n) is int else chosen(at, x.rank) for at, n in enumerate(x.shape)) for x in inputs)


def _index_bounds(graph: Graph) -> dict[Array, int]:
    """For what ends up as the indices of a Gather: the shortest axis that it indexes."""
    bounds: dict[Array, int] = {}
    for operator in reversed(graph.operators):
        op, inputs = operator.op, operator.inputs
        found = []
        if isinstance(op, Gather) and type(size := inputs[0].shape[op.axis]) is int:
            found.append((inputs[1], size))
        if operator.outputs and operator.outputs[0] in bounds and (op.moves or len(inputs) == 1):
            found += [(x, bounds[operator.outputs[0]]) for x in inputs[op.moves or slice(None)]]
        for x, size in found:
            bounds[x] = min(size, bounds.get(x, size))
    return bounds


def _sample(
    graph: Graph,
    final: Graph,
    shapes: Sequence[tuple[int, ...]],
    bounds: dict[Array, int],
    problems: list[str],
    signed: bool,
    seed: int,
) -> Values | None:
    """The most varied values that the model takes without failing, and if possible without a NaN."""
    integers = [(0, 256), (0, 2), (1, 2), (0, 1)] if any(x.dtype.kind in "iu" for x in graph.inputs) else [(0, 1)]
    usable = None
    for span in integers:
        for is_signed in (True, False) if signed else (False,):
            random = np.random.default_rng(seed)
            sample = [
                _values(random, x, y, shape, is_signed, span, bounds.get(x))
                for x, y, shape in zip(graph.inputs, final.inputs, shapes)
            ]
            trial = _Trial()
            try:
                trial.run(graph, sample)
            except _Endless as node:
                raise _no_inputs(f"the loop around node '{node}' does not end on them.") from None
            except (ConversionError, MemoryError) as error:
                problems.append(str(error).rstrip(".") + ".")
                break
            if not trial.met_nan:
                return sample
            usable = sample
        if usable is not None:
            break
    return usable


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


class _Endless(Exception):
    pass


class _Trial(Interpreter):
    """Notices NaNs, on which runtimes differ, and gives up on a loop that the inputs keep from ending."""

    def __init__(self) -> None:
        super().__init__()
        self.met_nan = False
        self.seen: set[Operator] = set()
        self.loop_work = 0

    def step(self, operator: Operator, operands: list[np.ndarray]) -> list[np.ndarray]:
        results = super().step(operator, operands)
        self.loop_work += STEP_WORK + sum(y.size for y in results) if operator in self.seen else 0
        self.seen.add(operator)
        if self.loop_work > MOST_LOOP_WORK:
            raise _Endless(operator.source)
        if isinstance(operator.op, Pool | Convolution) and operands[0].size and not results[0].size:
            raise ConversionError(f"the input of node {operator.source!r} is smaller than its window")
        self.met_nan = self.met_nan or any(y.dtype.kind == "f" and np.isnan(y).any() for y in results)
        return results
