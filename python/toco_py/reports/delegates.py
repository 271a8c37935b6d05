"""What keeps an accelerator from taking the whole model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from toco_py.ir import dims, dtypes
from toco_py.ir.model import Array, Graph, Model, Operator
from toco_py.ir.op_names import kind_of
from toco_py.ops.indexing import Unique, Where
from toco_py.ops.shapes import Shape
from toco_py.reports.written import Step
from toco_py.targets.tflite.table import Builtin

# The builtins that LiteRT's xnnpack_delegate.cc visits.
XNNPACK = set(
    """ABS ADD AVERAGE_POOL_2D BATCH_MATMUL CEIL CONCATENATION CONV_2D COS DEPTH_TO_SPACE DEPTHWISE_CONV_2D DEQUANTIZE
    DIV ELU EXP EXPAND_DIMS FLOOR FULLY_CONNECTED GELU HARD_SWISH LEAKY_RELU LOG LOGISTIC MAX_POOL_2D MAXIMUM MEAN
    MINIMUM MUL NEG PAD PRELU QUANTIZE REDUCE_MAX REDUCE_MIN RELU RELU6 RELU_N1_TO_1 RESHAPE RESIZE_BILINEAR ROUND
    RSQRT SIN SLICE SOFTMAX SPACE_TO_DEPTH SPLIT SQRT SQUARE SQUARED_DIFFERENCE STRIDED_SLICE SUB SUM TANH TRANSPOSE
    TRANSPOSE_CONV""".split()  # noqa: SIM905
)
CONSTANT_OPERANDS = {
    **dict.fromkeys(["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"], slice(1, None)),
    **dict.fromkeys(["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "PAD", "RESHAPE", "TRANSPOSE"], slice(1, None)),
    **dict.fromkeys(["SLICE", "STRIDED_SLICE", "RESIZE_BILINEAR", "EXPAND_DIMS"], slice(1, None)),
    "TRANSPOSE_CONV": slice(0, 2),
}
MAX_RANK, MAX_CONCATENATED, MAX_SPLIT = 6, 5, 4


def dynamic_tensors(model: Model) -> list[dict[str, Any]]:
    """The operators that first make a size depend on the inputs' values, not only on their shapes."""
    flow = _SizeFlow()
    for signature in model:
        flow.varying.update(signature.graph.inputs)
        flow.follow(signature.graph)
    return list({tensor["node"]: tensor for tensor in flow.found}.values())


class _SizeFlow:
    def __init__(self) -> None:
        self.varying: set[Array] = set()  # their values depend on the data
        self.dynamic: set[Array] = set()  # their sizes do
        self.found: list[dict[str, Any]] = []

    def follow(self, graph: Graph) -> None:
        for operator in graph.operators:
            op, inputs, outputs = operator.op, operator.inputs, operator.outputs
            for subgraph in op.subgraphs:
                for marked in (self.varying, self.dynamic):
                    marked.update(x for x, outer in zip(subgraph.inputs[::-1], inputs[::-1]) if outer in marked)
                self.follow(subgraph)
            unsized = [y for y in outputs if not y.is_static]
            follows_dynamic = not self.dynamic.isdisjoint([*inputs, *(y for g in op.subgraphs for y in g.outputs)])
            if follows_dynamic:
                self.dynamic.update(outputs if isinstance(op, Shape) else unsized)
            elif unsized and self._makes_size(operator):
                self.dynamic.update(unsized)
                shape = dims.show(unsized[0].shape)
                self.found.append({"node": operator.source, "operator": kind_of(operator), "shape": shape})
            if follows_dynamic or not (isinstance(op, Shape) or self.varying.isdisjoint(inputs)):
                self.varying.update(outputs)

    def _makes_size(self, operator: Operator) -> bool:
        op, inputs = operator.op, operator.inputs
        if self.varying.isdisjoint(inputs):
            return False
        if isinstance(op, Where | Unique) or all(x.is_static for x in inputs):
            return True
        takes_sizes = any(x in self.varying and dtypes.is_integer(x.dtype) and x.rank <= 1 for x in inputs[1:])
        # Inference makes a new symbol each time exactly where the operands' shapes do not settle a size.
        return takes_sizes and not op.subgraphs and op.infer(*inputs) != op.infer(*inputs)


def not_in_xnnpack(steps: Sequence[Step]) -> list[dict[str, Any]]:
    """Operators that run on LiteRT's plain kernels, grouped by kind and reason, the commonest first."""
    groups: dict[tuple[str, str], list[str]] = {}
    widened = {
        ys[0] for builtin, ys in steps if builtin.code == "DEQUANTIZE" and getattr(builtin.inputs[0], "constant", None)
    }
    for builtin, outputs in steps:
        if reason := _refusal(builtin, outputs, widened):
            nodes = groups.setdefault((builtin.custom[0] if builtin.custom else builtin.code, reason), [])
            nodes.append(next((y.producer.source for y in outputs if y.producer), ""))
    return [
        {"operator": code, "reason": reason, "count": len(nodes), "nodes": list(dict.fromkeys(filter(None, nodes)))}
        for (code, reason), nodes in sorted(groups.items(), key=lambda group: -len(group[1]))
    ]


def _refusal(builtin: Builtin, outputs: Sequence[Array], widened: set[Array]) -> str:
    code, inputs = builtin.code, builtin.inputs
    if code not in XNNPACK:
        return "it has no such operator"
    if outputs[0].dtype != dtypes.float32 and outputs[0].quantization is None:
        return f"it does not compute in {dtypes.name(outputs[0].dtype)}"
    if any(x is not None and x.rank > MAX_RANK for x in (*inputs, *outputs)):
        return f"the rank is above {MAX_RANK}"
    if any(
        x is not None and not x.constant and x not in widened for x in inputs[CONSTANT_OPERANDS.get(code, slice(0))]
    ):
        return "its weights, shape or bounds are not constant"
    if code == "STRIDED_SLICE" and (
        builtin.options.get("shrink_axis_mask") or (inputs[3] and (inputs[3].value != 1).any())
    ):
        return "it has a stride other than 1, or drops an axis"
    if (code == "CONCATENATION" and len(inputs) > MAX_CONCATENATED) or (code == "SPLIT" and len(outputs) > MAX_SPLIT):
        return "it has too many parts"
    return ""
