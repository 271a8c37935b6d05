"""Quotients whose last bit matters. The runtime multiplies by 1 / y, which makes 41 / 41 less than 1."""

from __future__ import annotations

from collections.abc import Sequence

from toco_py.analysis.dataflow import upstream
from toco_py.ir import dtypes
from toco_py.ir.model import Array, Graph, Model, Operator
from toco_py.ir.op import Op
from toco_py.ops import elementwise, reductions
from toco_py.ops.activations import Clamp
from toco_py.ops.builder import Builder
from toco_py.passes.rewriter import NodeRewriter, each_graph
from toco_py.targets.openvino.workarounds.floats import is_rough_divisor, rounded_quotient

_STEPS = (elementwise.Comparison, elementwise.Floor, elementwise.Ceil, elementwise.Round, elementwise.FloorMod)
_CHOOSING = (elementwise.Maximum, elementwise.Minimum, reductions.Max, reductions.Min, Clamp)
_EXACT = (*_CHOOSING, elementwise.Neg, elementwise.Abs, elementwise.Cast)
_ARITHMETIC = (elementwise.Add, elementwise.Sub, elementwise.Mul, elementwise.Div)


def correct_quotients(model: Model) -> Model:
    """Those that are compared, ranked or rounded, where a last bit becomes a whole step."""
    return each_graph(model, _corrected)


def _corrected(graph: Graph) -> Graph:
    operators = list(graph.walk())
    divisions = [each for each in operators if _is_rough_division(each.op, each.inputs)]
    stepped = [x for each in operators if _is_step(each) for x in each.inputs] if divisions else []
    sensitive = upstream(stepped, operators, _keeps_last_bit)
    nodes = {each.source for each in divisions if each.outputs[0] in sensitive}
    return NodeRewriter(nodes, _correct).sweep(graph) if nodes else graph


def _is_rough_division(op: Op, inputs: Sequence[Array]) -> bool:
    return type(op) is elementwise.Div and is_rough_divisor(inputs[1])


def _is_step(operator: Operator) -> bool:
    op = operator.op
    if isinstance(op, elementwise.Cast):
        return dtypes.is_integer(op.dtype)
    return isinstance(op, (*_STEPS, reductions.ArgReduce, reductions.TopK))


def _keeps_last_bit(operator: Operator, x: Array) -> bool:
    """Layers and functions round differently from TensorFlow's anyway."""
    op = operator.op
    is_exact = op.moves or isinstance(op, _EXACT)
    is_rescaling = isinstance(op, _ARITHMETIC) and any(other.constant for other in operator.inputs)
    return dtypes.is_float(x.dtype) and bool(is_exact or is_rescaling)


def _correct(b: Builder, op: Op, *inputs: Array) -> Array | None:
    return rounded_quotient(b, *inputs) if _is_rough_division(op, inputs) else None
