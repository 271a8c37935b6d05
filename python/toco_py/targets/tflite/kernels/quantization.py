"""Kernels that change how real numbers are stored."""

from __future__ import annotations

from toco_py.decompositions import decompose
from toco_py.ir.model import Array
from toco_py.ir.op import Op
from toco_py.ops.quantization import FakeQuant, Requantize
from toco_py.passes.legalize import Legalizer
from toco_py.targets.tflite.subgraph import Subgraph
from toco_py.targets.tflite.table import Builtin, emits, lowers


@emits(Requantize, FakeQuant)  # the quantiser turns each FakeQuant that it is left into a Requantize
def recode(w: Subgraph, op: Op, x: Array) -> Builtin:
    return Builtin("QUANTIZE" if w.operator.outputs[0].quantization else "DEQUANTIZE", [x])


@lowers(FakeQuant)
def round_in_float_inside_subgraphs(b: Legalizer, op: FakeQuant, x: Array) -> Array | None:
    return decompose(b, op, x) if b.in_subgraph else None
