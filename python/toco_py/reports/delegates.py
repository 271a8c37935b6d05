"""What keeps an accelerator from taking the whole model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from toco_py.ir import dims, dtypes
from toco_py.ir.model import Array, Graph, Model, Operator
from toco_py.ir.op_names import kind_of
from toco_py.ops.indexing import Unique, Where
from toco_py.ops.shapes import Shape
from toco_py.targets.target import Fallback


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


def not_in_xnnpack(fallbacks: Sequence[Fallback]) -> list[dict[str, Any]]:
    """Operators that run on LiteRT's plain kernels, grouped by kind and reason, the commonest first."""
    groups: dict[tuple[str, str], list[str]] = {}
    for fallback in fallbacks:
        groups.setdefault((fallback.operator, fallback.reason), []).append(fallback.node)
    return [
        {"operator": code, "reason": reason, "count": len(nodes), "nodes": list(dict.fromkeys(filter(None, nodes)))}
        for (code, reason), nodes in sorted(groups.items(), key=lambda group: -len(group[1]))
    ]
