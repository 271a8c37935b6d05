"""Token numbers that a model takes as floats, as Keras does by default. Past 2048, float16 would change them."""

from __future__ import annotations

from toco_py.analysis.dataflow import ancestors
from toco_py.ir import dtypes
from toco_py.ir.dtypes import FLOAT16_MAX_INTEGER
from toco_py.ir.model import Array, Operator
from toco_py.ops.elementwise import Cast
from toco_py.targets.tflite.subgraph import Subgraph
from toco_py.targets.tflite.workarounds.gpu.step import Step


def cast_indices_on_cpu(subgraph: Subgraph) -> Subgraph:
    gathers = [each for each in subgraph.operators if each.code == "GATHER" and each.origin]
    indices = [
        each.origin.inputs[1]
        for each in gathers
        if each.origin and each.operands[0].static_shape[each.int_option("axis")] > FLOAT16_MAX_INTEGER
    ]
    casts = {step for step in ancestors(indices, lambda x: not dtypes.is_float(x.dtype)) if _casts_an_input(step)}
    w = subgraph.emptied()
    for builtin in w.following(subgraph):
        if builtin.code == "CAST" and builtin.origin in casts:
            step = Step(w, builtin)
            step.leave_to_cpu()
            step.finish()
        else:
            w.keep(builtin)
    return w


def _casts_an_input(step: Operator) -> bool:
    if not isinstance(step.op, Cast) or not dtypes.is_float(step.inputs[0].dtype):
        return False
    x: Array = step.inputs[0]
    while x.producer and x.producer.op.moves:
        x = x.producer.inputs[x.producer.op.moves][0]
    return x.producer is None
