"""Where to cut a graph so that its unsupported operators fall away."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from toco_py.frontend.tensorflow.graph.node import Node, Tensor
from toco_py.frontend.tensorflow.graph.ordering import ancestors
from toco_py.frontend.tensorflow.graph.source import Source

LAYERS = ("Conv", "DepthwiseConv", "MatMul", "BatchMatMul", "Einsum", "Quantized", "_Fused")
SIZES = ("Shape", "ShapeN", "Size", "Rank")


class Cut(NamedTuple):
    inputs: list[Tensor]
    outputs: list[Tensor]


def suggest(source: Source, whole: Cut, unsupported: Collection[str]) -> Cut | None:
    """A node is cut off as post-processing if it follows a layer, and otherwise as pre-processing."""
    nodes = _between(source, whole)
    before = _reached(nodes, unsupported, forward=False)
    middle = _reached(nodes, [node.name for node in nodes if node.op.startswith(LAYERS)], forward=True)
    if middle:
        late = [name for name in unsupported if name in middle]
    else:
        late = list(unsupported) if len(before) > len(_reached(nodes, unsupported, forward=True)) else []
    early = set(unsupported) - set(late)
    removed = _reached(nodes, late, forward=True)
    live = _reached(
        [n for n in nodes if n.op not in SIZES], [*(name for name, _ in whole.inputs), *early], forward=True
    )
    feeding = [
        x for node in nodes if node.name in removed for x in node.inputs if x[0] in (middle or live) and x[0] in live
    ]
    outputs = [y for y in dict.fromkeys([*whole.outputs, *feeding]) if y[0] not in removed and y[0] not in early]
    outputs = [y for y in outputs if y not in whole.inputs]
    candidates = [*whole.inputs, *(x for node in nodes for x in node.inputs if x[0] in early)]
    read = {x for node in _between(source, Cut(candidates, outputs)) for x in node.inputs}
    inputs = [x for x in dict.fromkeys(candidates) if x in read]
    return Cut(inputs, outputs) if inputs and outputs else None


def _between(source: Source, cut: Cut) -> list[Node]:
    return ancestors(source.nodes, [y[0] for y in cut.outputs if y not in cut.inputs], set(cut.inputs))


def _reached(nodes: Sequence[Node], roots: Iterable[str], forward: bool) -> set[str]:
    reached = set(roots)
    for node in nodes if forward else reversed(nodes):
        if forward and any(name in reached for name, _ in node.inputs):
            reached.add(node.name)
        elif not forward and node.name in reached:
            reached.update(name for name, _ in node.inputs)
    return reached
