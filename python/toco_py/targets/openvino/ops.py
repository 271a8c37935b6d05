"""Ops that only this target has: kernels whose meaning is not a core op's, and what workarounds add."""

from __future__ import annotations

import numpy as np

from toco_py.ir import dims, dtypes
from toco_py.ir.dtypes import int32
from toco_py.ir.model import Array, Type
from toco_py.ir.op import Op
from toco_py.ops import detection, indexing
from toco_py.ops.builder import Builder


class SuppressionRows(Op):
    """OpenVINO's kernel on one image and one class. It suppresses at >= `min_overlap`, and gives rows (0, 0, box)."""

    def infer(self, boxes: Array, scores: Array, limit: Array, min_overlap: Array, min_score: Array) -> Type:
        return int32, (dims.fresh(), 3)

    def evaluate(
        self, boxes: np.ndarray, scores: np.ndarray, limit: np.ndarray, min_overlap: np.ndarray, min_score: np.ndarray
    ) -> np.ndarray:
        max_overlap = np.nextafter(min_overlap, np.float32(0))
        kept, _ = detection.NonMaxSuppression().evaluate(boxes[0], scores[0, 0], limit, max_overlap, min_score)
        return np.outer(kept, [0, 0, 1])


class UniquePlaces(Op):
    """Each element's place among the distinct ones, in a vector that is not empty."""

    def infer(self, x: Array) -> Type:
        return dtypes.int32, x.shape

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return indexing.Unique().evaluate(x)[1]


class ScatterRows(Op):
    """The data, into whose rows the updates are combined at [n, 1] places."""

    reduction: str
    data = slice(0, 3, 2)
    foldable = False

    def infer(self, x: Array, places: Array, updates: Array) -> Type:
        return x.type

    def evaluate(self, x: np.ndarray, places: np.ndarray, updates: np.ndarray) -> np.ndarray:
        result = x.copy()
        combine = {"prod": np.multiply, "max": np.maximum, "min": np.minimum}[self.reduction]
        combine.at(result, places[..., 0], updates)
        return result


class UpdateRows(Op):
    """The data, with the rows at these indices of an axis replaced."""

    axis: int

    def infer(self, x: Array, indices: Array, update: Array) -> Type:
        return x.type

    def evaluate(self, x: np.ndarray, indices: np.ndarray, update: np.ndarray) -> np.ndarray:
        result = x.copy()
        result[(slice(None),) * self.axis + (indices,)] = update
        return result


class Checked(Op):
    """The data. The run fails if the second operand, a bool, is true."""

    problem: str = "does not fit in int32"  # the runtime's message shows it
    foldable = False

    def infer(self, x: Array, is_wrong: Array) -> Type:
        return x.type

    def evaluate(self, x: np.ndarray, is_wrong: np.ndarray) -> np.ndarray:
        return x


class Standardize(Op):
    """(x - mean) / sqrt(variance + epsilon), over the axes."""

    axes: tuple[int, ...]
    epsilon: float

    def infer(self, x: Array) -> Type:
        return x.type

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        deviation = np.sqrt(x.var(self.axes, keepdims=True) + self.epsilon)
        return np.asarray((x - x.mean(self.axes, keepdims=True)) / deviation)

    def permuted(self, perm: tuple[int, ...]) -> Op | None:
        """The kernel is fast only on the last axes."""
        axes = tuple(sorted(map(perm.index, self.axes)))
        return self.replace(axes=axes) if axes[0] == len(perm) - len(axes) else None


def native(b: Builder, op: Op, *inputs: Array) -> Array:
    """In a lowering: the kernel's own result, quirks and all."""
    return Builder.place(b, op, inputs, op.output_types(*inputs))[0]


class Copy(Op):
    """The same value in memory of its own. With `on_every_run`, the runtime cannot fold it into a constant either."""

    on_every_run: bool = False

    def infer(self, x: Array) -> Type:
        return x.type

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x
