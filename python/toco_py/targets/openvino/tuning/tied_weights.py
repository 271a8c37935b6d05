"""An embedding that also serves, transposed, as a dense layer's weights is stored once."""

from __future__ import annotations

from toco_py.ir.model import Array, Model
from toco_py.ir.op import Op
from toco_py.ops.builder import Builder
from toco_py.ops.indexing import Gather
from toco_py.ops.linear import Dense
from toco_py.passes.rewriter import Rules, rewrite


def share_tied_weights(model: Model) -> Model:
    """Weights that could be a table transposed are written in the table's order. The writer merges equal constants."""
    operators = [operator for signature in model for operator in signature.graph.walk()]
    tables = {each.inputs[0].shape for each in operators if type(each.op) is Gather and each.inputs[0].constant}

    def may_be_tied(weights: Array) -> bool:
        return weights.constant is not None and weights.shape[::-1] in tables

    if not any(type(each.op) is Dense and may_be_tied(each.inputs[1]) for each in operators):
        return model
    rules = Rules()

    @rules(Dense)
    def multiply_by_transpose(b: Builder, op: Op, x: Array, weights: Array, bias: Array) -> Array | None:
        if not may_be_tied(weights) or x.rank < 2:
            return None
        return b.matmul(x, b.swap_last_axes(weights), transpose_y=True) + bias

    return rewrite(model, rules)
