"""Masks that compare one array with constants, which shows whether they can be true of the same element."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from toco_py.analysis.bounds import integer_bounds
from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ops.elementwise import And, Comparison, Not, Or
from toco_py.ops.shapes import Reshaping, before_reshaping
from toco_py.passes.static_shapes.extents import Extent, Selection, Span, Test

MAX_SEARCH_DEPTH = 6


def selection_by(mask: Array, sizes: tuple[Extent, ...], size: Extent) -> Selection:
    test = _test(mask, MAX_SEARCH_DEPTH)
    return Selection(test, (test.tested, sizes), size)


def _test(mask: Array, depth: int) -> Test:
    itself, producer = Test(mask, lambda values: values), mask.producer
    if producer is None or not depth:
        return itself
    op, inputs = producer.op, producer.inputs
    if isinstance(op, Reshaping):
        return _test(inputs[0], depth - 1)
    if isinstance(op, Not | And | Or) and all(x.shape == mask.shape for x in inputs):
        parts = [_test(x, depth - 1) for x in inputs]
        if parts[0].tested is parts[-1].tested:
            thresholds = sum((part.thresholds for part in parts), ())
            return Test(parts[0].tested, lambda v: np.asarray(op.evaluate(*(t.holds(v) for t in parts))), thresholds)
    if isinstance(op, Comparison):
        for order in (1, -1):
            x, constant = inputs[::order]
            if x.shape == mask.shape and x.dtype.kind in "fiu" and (threshold := constant.splat) is not None:
                x = before_reshaping(x)
                limit = np.array(threshold, x.dtype)
                return Test(x, lambda v: np.asarray(op.evaluate(*(v, limit)[::order])), (threshold,))  # noqa: B023
    return itself


def weight_span(weighted: Sequence[tuple[Selection, int]]) -> Span:
    """The least and the most that one element can add to a weighted sum of the counts of selections."""
    tests = [selection.test for selection, _ in weighted]
    values = _representatives(tests[0].tested, [threshold for test in tests for threshold in test.thresholds])
    weights = np.sum([selection.test.holds(values) * weight for selection, weight in weighted], 0)
    return Span(int(weights.min()), int(weights.max()))


def _representatives(x: Array, thresholds: list[float]) -> np.ndarray:
    """A value from each range of those that x can hold, where the comparisons cannot tell the range's values apart."""
    if x.dtype == dtypes.bool_:
        return np.array([False, True])
    if dtypes.is_integer(x.dtype):
        low, high = integer_bounds(x)
        return np.array([min(max(t + step, low), high) for t in thresholds for step in (-1, 0, 1)], x.dtype)
    exact = np.array(thresholds, x.dtype)
    neighbours = [np.nextafter(exact, np.array(end, x.dtype)) for end in (-np.inf, np.inf)]
    return np.concatenate([exact, *neighbours, np.array([np.nan], x.dtype)])
