"""Tells a detector's boxes, classes, scores and count from its dataflow. Exporters agree on neither names nor order."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence

from toco_py.analysis.bounds import GraphBounds
from toco_py.analysis.dataflow import ancestors, upstream
from toco_py.errors import ConversionError, listed
from toco_py.ir import dtypes
from toco_py.ir.model import Array, Operator, Signature
from toco_py.ir.task import BOXES, CLASSES, COUNT, SCORES
from toco_py.ops.detection import DetectionPostProcess, NonMaxSuppression
from toco_py.ops.linear import Layer, MatMul
from toco_py.quantize.whole_numbers import WholeNumbers

MAX_RATIO = 2  # a box may reach past the image, but one that is clipped beyond this is in pixels


class DetectorRoles:
    def __init__(self, signature: Signature) -> None:
        self.signature, self.graph = signature, signature.graph
        self.bounds = GraphBounds(self.graph.operators)
        self.suppressions = [each for each in self.graph.operators if _suppresses(each)]
        whole = WholeNumbers([signature], self.graph, ())
        outputs = [y for y in dict.fromkeys(self.graph.outputs) if y.is_static]
        integers = [y for y in outputs if dtypes.is_integer(y.dtype) or whole.carries(y)]
        reals = [y for y in outputs if dtypes.is_float(y.dtype) and y not in integers]

        scores = self._only(SCORES, [y for y in reals if len(_axes(y)) <= 1])
        rows = scores.static_size()
        vectors = [y for y in integers if _axes(y) == _axes(scores) and y.rank >= min(scores.rank, 2)]
        # The other whole numbers of a detection are indices of anchors, which outnumber the classes.
        fewest = min((self.bounds.of(y)[1] for y in vectors), default=0)
        classes = self._only(CLASSES, vectors, lambda y: self.bounds.of(y)[1] == fewest)
        count = self._only(COUNT, [y for y in integers if y.size == 1 and y is not classes])
        boxes = self._only(
            BOXES, [y for y in reals if y.size == rows * 4 and y.shape[-1] == 4], self._reads_suppressed_boxes
        )
        if MAX_RATIO < self.bounds.of(boxes)[1] < math.inf:
            problem = f"the boxes of {self._names([boxes])} are in pixels, and --task DETECTOR needs them from 0 to 1"
            raise ConversionError(f"{problem}. Divide them by the image's size in the model.")
        self.outputs = {BOXES: boxes, CLASSES: classes, SCORES: scores, COUNT: count}
        self.shapes = {BOXES: (1, rows, 4), CLASSES: (1, rows), SCORES: (1, rows), COUNT: (1,)}

    def class_numbers(self) -> range | None:
        """Those that a detection can have, if the graph bounds them. A negative class marks an unused row."""
        low, high = self.bounds.of(self.outputs[CLASSES])
        return range(int(max(low, 0)), int(high) + 1) if high < dtypes.INT32_MAX else None

    def _only(self, role: str, candidates: Sequence[Array], *preferences: Callable[[Array], bool]) -> Array:
        for prefers in (self._follows_every_suppression, *preferences):
            if len(candidates) > 1:
                candidates = [y for y in candidates if prefers(y)] or candidates
        if len(candidates) == 1:
            return candidates[0]
        if candidates:
            problem = f"--task DETECTOR cannot tell which of {self._names(candidates)} holds the {role}"
            raise ConversionError(f"{problem}. Choose with --output_arrays.")
        outputs = ", ".join(f"{name!r} {y}" for name, y in zip(self.signature.output_names[:6], self.graph.outputs))
        needs = "the boxes, classes, scores and count of one image after non-max suppression, padded to a fixed size"
        raise ConversionError(f"--task DETECTOR needs {needs}, but finds no {role} among the outputs: {outputs}.")

    def _names(self, arrays: Iterable[Array]) -> str:
        return listed([self.signature.output_names[self.graph.outputs.index(y)] for y in arrays])

    def _follows_every_suppression(self, y: Array) -> bool:
        """Raw boxes and a first stage's proposals do not."""
        return ancestors([y]).issuperset(self.suppressions)

    def _reads_suppressed_boxes(self, y: Array) -> bool:
        """Scores for four classes have the shape of boxes, but are not made from what suppression takes as boxes."""

        def made_from(arrays: Iterable[Array]) -> set[Array]:
            found = upstream(arrays, self.graph.operators, _carries_values)
            return {x for x in found if x.producer and dtypes.is_float(x.dtype)}

        return not made_from([y]).isdisjoint(made_from(each.inputs[0] for each in self.suppressions))


def _axes(y: Array) -> list[int]:
    return [size for size in y.static_shape if size != 1]


def _suppresses(operator: Operator) -> bool:
    return isinstance(operator.op, NonMaxSuppression | DetectionPostProcess)


def _carries_values(operator: Operator, x: Array) -> bool:
    return dtypes.is_float(x.dtype) and not isinstance(operator.op, Layer | MatMul)
