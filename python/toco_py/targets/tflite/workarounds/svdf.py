"""LiteRT's SVDF keeps its memory in a tensor of its own, and not in a variable of the model."""

from __future__ import annotations

import numpy as np

from toco_py.ir import dtypes
from toco_py.ir.model import Array, Type
from toco_py.ops.builder import Builder
from toco_py.ops.sequences import Svdf
from toco_py.ops.state import AssignVariable, Impure, ReadVariable
from toco_py.passes.rewriter import Rules
from toco_py.targets.tflite.emit.recurrent import RememberingSvdf

lowerings = Rules()


@lowerings(Svdf)
def keep_memory_inside(b: Builder, op: Svdf, *operands: Array) -> list[Array] | None:
    *others, memory = operands
    if memory.dtype != dtypes.float32 or not (read := memory.made_by(ReadVariable)):
        return None
    variable = read.op.variable
    return [
        b.emit(RememberingSvdf(variable, op.rank), *others),
        *Builder.place(b, _MemoryInside(), [memory], [memory.type]),
    ]


class _MemoryInside(Impure):
    """Stands for the next memory of a RememberingSvdf, whose only reader is an assignment."""

    def infer(self, memory: Array) -> Type:
        return memory.type

    def evaluate(self, memory: np.ndarray) -> np.ndarray:
        return memory


@lowerings(AssignVariable)
def drop_assignment_of_memory(b: Builder, op: AssignVariable, value: Array) -> list[Array] | None:
    return [] if value.made_by(_MemoryInside) else None
