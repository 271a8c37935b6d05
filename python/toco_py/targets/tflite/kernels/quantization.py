"""Kernels that change how real numbers are stored."""

from __future__ import annotations

from toco_py.ir.model import Array
from toco_py.ops.base import Op
from toco_py.ops.quantization import Recode, RoundToGrid
from toco_py.passes.legalize import Legalizer
from toco_py.targets.tflite.subgraph import Subgraph
from toco_py.targets.tflite.table import Builtin, emits, lowers


@emits(Recode, RoundToGrid)  # the quantiser turns each RoundToGrid that it is left into a Recode
def recode(w: Subgraph, op: Op, x: Array) -> Builtin:
    return Builtin("QUANTIZE" if w.operator.outputs[0].quantization else "DEQUANTIZE", [x])


@lowers(RoundToGrid)
def round_in_float_inside_subgraphs(b: Legalizer, op: RoundToGrid, x: Array) -> Array | None:
    return op.expand(b, x) if b.scope.depth else None
