"""IF and WHILE."""

from __future__ import annotations

from toco_py.ir.model import Array
from toco_py.ops.control import If, While
from toco_py.targets.tflite.builtin import Builtin
from toco_py.targets.tflite.emit.registry import emits
from toco_py.targets.tflite.emit.selection import Selection
from toco_py.targets.tflite.views import like


@emits(If)
def if_(w: Selection, op: If, *operands: Array) -> Builtin:
    first, second = w.add_subgraph(op.then_branch, "then"), w.add_subgraph(op.else_branch, "else")
    return Builtin("IF", operands, "IfOptions", then_subgraph_index=first.index, else_subgraph_index=second.index)


@emits(While)
def while_(w: Selection, op: While, *operands: Array) -> None:
    """WHILE returns the values that never change too. LiteRT does not copy them as long as nothing reads them."""
    count = len(w.operator.outputs)
    test, body = w.add_subgraph(op.condition, "cond"), w.add_subgraph(op.body, "body")
    body.outputs += body.inputs[count:]
    loop = Builtin("WHILE", operands, "WhileOptions", cond_subgraph_index=test.index, body_subgraph_index=body.index)
    w.append(loop, [*w.operator.outputs, *(like(x, x.shape) for x in operands[count:])])
