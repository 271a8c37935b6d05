"""What keeps an accelerator from taking the whole model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from toco_py.analysis.dynamic_sizes import data_dependent_sizes, has_data_dependent_size
from toco_py.ir import dims
from toco_py.ir.model import Model
from toco_py.ir.op_names import kind_of
from toco_py.targets.target import Fallback


def dynamic_tensors(model: Model) -> list[dict[str, Any]]:
    """The operators that first make a size depend on the inputs' values, not only on their shapes."""
    by_node = {operator.source: operator for operator in data_dependent_sizes(model)}
    return [
        {
            "node": node,
            "operator": kind_of(operator),
            "shape": dims.show(next(filter(has_data_dependent_size, operator.outputs)).shape),
        }
        for node, operator in by_node.items()
    ]


def grouped(fallbacks: Sequence[Fallback]) -> list[dict[str, Any]]:
    """The operators by kind and reason, the commonest first."""
    groups: dict[tuple[str, str], list[str]] = {}
    for fallback in fallbacks:
        groups.setdefault((fallback.operator, fallback.reason), []).append(fallback.node)
    return [
        {"operator": code, "reason": reason, "count": len(nodes), "nodes": list(dict.fromkeys(filter(None, nodes)))}
        for (code, reason), nodes in sorted(groups.items(), key=lambda group: -len(group[1]))
    ]
