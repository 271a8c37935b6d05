"""Finds the parts of a detector's post-processing from the graph's dataflow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from toco_py.analysis.dataflow import ancestors, descendants
from toco_py.errors import ConversionError
from toco_py.ir import dtypes
from toco_py.ir.model import Array, Graph, Operator
from toco_py.ir.op import FIRST
from toco_py.ops.activations import Clamp
from toco_py.ops.detection import NonMaxSuppression
from toco_py.ops.elementwise import Div, Exp, Less, Minimum, Mul
from toco_py.ops.linear import Layer, MatMul
from toco_py.ops.slicing import Concat, Slice


class Mismatch(ConversionError):
    def __init__(self, reason: str, nodes: Sequence[str] = ()) -> None:
        where = f" (node {nodes[0]!r})" if nodes else ""
        super().__init__(f"--fuse_detection does not fit this graph: {reason}{where}. Convert without it.", nodes)


class Detector(NamedTuple):
    offsets: Array  # the elements of [rows, variants, 4]
    scores: Array  # the elements of [rows, classes], perhaps after a column for the background
    boxes: Array  # the decoded offsets
    rows: int
    variants: int  # 1, or a box for each class
    classes: int
    per_class: int
    max_overlap: float
    min_score: float
    window: Sequence[Array | float] | None  # the height and width that boxes are clipped to
    clips_first: bool  # before suppression, as exporters did until 2018
    results: list[int]  # which of the graph's outputs come from the suppression


def _source(x: Array) -> Array:
    """The array that the elements of x were picked from."""
    while x.producer and x.producer.op.moves == FIRST:
        x = x.producer.inputs[0]
    return x


def find_detector(graph: Graph) -> Detector:
    suppressions = _last_suppressions(graph)
    first = suppressions[0]
    if len({(_source(o.inputs[1]), _limit(o), o.inputs[3].splat, o.inputs[4].splat) for o in suppressions}) > 1:
        raise Mismatch(
            "the classes do not share one table of scores, one limit and the same thresholds", [first.source]
        )
    scores, limit, max_overlap, min_score = (
        _source(first.inputs[1]),
        _limit(first),
        *(x.splat for x in first.inputs[3:]),
    )
    if limit is None or max_overlap is None or min_score is None:
        raise Mismatch("a threshold or the limit is not a constant, which --freeze can change", [first.source])
    decoding = ancestors(first.inputs[:1], lambda x: dtypes.is_float(x.dtype))
    offsets, boxes = _decoder(graph, [operator for operator in graph.operators if operator in decoding], first)
    if not (offsets.is_static and scores.is_static):
        raise Mismatch("the number of boxes is open, which --input_shapes can change", [first.source])
    # Older exporters filter before they suppress.
    for operator in ancestors(first.inputs, lambda x: x not in (offsets, scores)):
        if (
            isinstance(operator.op, Less)
            and operator.inputs[0].splat is not None
            and _source(operator.inputs[1]) is scores
        ):
            min_score = max(min_score, operator.inputs[0].splat)
    clips = _clips(graph, boxes)
    suppressed = set(descendants(graph, [y for operator in suppressions for y in operator.outputs]) + suppressions)
    return Detector(
        offsets,
        scores,
        boxes,
        *_layout(offsets, scores, len(suppressions)),
        len(suppressions),
        limit,
        max_overlap,
        min_score,
        [clips[axis][1] for axis in (0, 1)] if len(clips) == 2 else None,
        any(operator in decoding for operator, _ in clips.values()),
        [at for at, y in enumerate(graph.outputs) if y.producer in suppressed],
    )


def _last_suppressions(graph: Graph) -> list[Operator]:
    """One for each class. Those whose boxes go on into a network belong to a first stage."""
    found = [operator for operator in graph.operators if isinstance(operator.op, NonMaxSuppression)]
    for operator in graph.walk():
        if isinstance(operator.op, NonMaxSuppression) and operator not in found:
            raise Mismatch("its classes are suppressed in a loop, not by one node each", [operator.source])
    if not found:
        raise Mismatch("its outputs come from no NonMaxSuppression, or from the soft form")
    early = ancestors(x for o in graph.operators if isinstance(o.op, Layer | MatMul) for x in o.inputs)
    if found[-1] in early:
        reason = "the detections go on into a network, such as a mask head, which --output_arrays can leave out"
        raise Mismatch(reason, [found[-1].source])
    return [operator for operator in found if operator not in early]


def _limit(suppression: Operator) -> int | None:
    """Exporters take the minimum with the number of boxes."""
    limit = suppression.inputs[2]
    capped = limit.made_by(Minimum)
    return next((int(x.splat) for x in (capped.inputs if capped else [limit]) if x.splat is not None), None)


def _decoder(graph: Graph, decoding: Sequence[Operator], suppression: Operator) -> tuple[Array, Array]:
    """The offsets whose exponential gives the boxes' sizes, and the boxes with their corners on the last axis."""
    exponential = next((operator for operator in reversed(decoding) if isinstance(operator.op, Exp)), None)
    if exponential is not None:
        offsets = exponential.inputs[0]
        while (scaling := offsets.made_by((Mul, Div))) and any(x.constant for x in scaling.inputs):
            offsets = next(x for x in scaling.inputs if not x.constant)
        offsets, after = _source(offsets), set(descendants(graph, exponential.outputs))
        for operator in decoding:
            y = operator.outputs[0]
            if operator in after and y.shape[-1:] == (4,) and y.size == offsets.size and _source(y).made_by(Concat):
                return offsets, y
    raise Mismatch("the boxes are not decoded from anchors as centres and sizes", [suppression.source])


def _layout(offsets: Array, scores: Array, classes: int) -> tuple[int, int]:
    """The numbers of rows, and of boxes in each."""
    for variants in (1, classes):
        rows, rest = divmod(offsets.static_size(), 4 * variants)
        if not rest and scores.size in (rows * classes, rows * (classes + 1)):
            return rows, variants
    raise Mismatch(f"offsets of {offsets} and scores of {scores} do not fit {classes} classes")


def _clips(graph: Graph, boxes: Array) -> dict[int, tuple[Operator, Array | float]]:
    """For the y and x axes: the first operator that bounds a coordinate from above, and the bound."""
    after = descendants(graph, [boxes])
    dependent, found = set(after), dict[int, tuple[Operator, Array | float]]()
    for operator in after:
        x, bound = operator.inputs[0], operator.inputs[-1]
        if isinstance(operator.op, Clamp) and operator.op.high < float("inf"):
            limit: Array | float = operator.op.high
        elif isinstance(operator.op, Minimum) and dtypes.is_float(x.dtype) and bound.size == 1:
            limit = bound
            if bound.producer in dependent:
                continue
        else:
            continue
        column = x.made_by(Slice)
        for axis in [column.inputs[1].elements()[-1] or 0] if column and x.shape[-1] == 1 else (0, 1):
            found.setdefault(axis % 2 if isinstance(axis, int) else 0, (operator, limit))
    return found
