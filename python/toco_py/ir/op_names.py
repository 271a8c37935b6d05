"""What users are told an operator is called."""

from __future__ import annotations

from toco_py.ir.model import Operator


def kind_of(operator: Operator) -> str:
    """A fused, quantised or transposed op goes by the name of the one inside."""
    op = operator.op
    while hasattr(op, "inner"):
        op = op.inner
    return type(op).__name__
