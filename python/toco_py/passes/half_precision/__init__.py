"""Keeps a float32 model right on a device that stores every float in float16.

Each rewrite computes the same in float32, up to rounding, by way of values that float16 can hold.
"""

from __future__ import annotations

from collections.abc import Sequence

from toco_py.ir import dtypes
from toco_py.ir.model import Array, Model, Type
from toco_py.ir.op import Op
from toco_py.ops.builder import Builder
from toco_py.passes.half_precision import constants, formulas, whole_numbers
from toco_py.passes.half_precision.norms import NormSweep
from toco_py.passes.rewriter import Rewriter, Rules, each_graph


class _Once(Rewriter):
    """Offers the rules only ops on static float32 data, and not those that the rules add themselves."""

    def place(self, op: Op, inputs: Sequence[Array], types: list[Type]) -> Sequence[Array]:
        is_offered = not self.depth and all(x.dtype == dtypes.float32 and x.is_static for x in inputs)
        return super().place(op, inputs, types) if is_offered else Builder.place(self, op, inputs, types)


def fit_float16(model: Model) -> Model:
    model = each_graph(model, lambda graph: _Once(Rules(whole_numbers.rewrites, formulas.rewrites)).sweep(graph))
    model = each_graph(model, lambda graph: NormSweep().sweep(graph))
    return each_graph(model, lambda graph: _Once(constants.rewrites).sweep(graph))
