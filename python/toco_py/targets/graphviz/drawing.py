"""A model in the DOT language: operators are boxes, arrays are edges, and subgraphs are frames."""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Sequence

from toco_py.ir import dtypes
from toco_py.ir.model import Array, Graph, Model, Operator
from toco_py.ir.op_names import kind_of

LAYERS = ("Conv", "ConvTranspose", "Dense", "MatMul")
LAYER, CONTROL, OTHER, END = "#cfe2f8", "#fde3c3", "#f1f1ee", "#d3efd9"
MAX_CHARACTERS, LINE_LENGTH, MAX_SHOWN_ELEMENTS, MAX_CONSTANTS = 200, 48, 6, 8


def draw(model: Model) -> str:
    drawing = _Drawing()
    for key, graph, input_names, output_names, *_ in model:
        drawing.graph(graph, key if len(model) > 1 else "", input_names, output_names)
    style = 'node [shape=box, style="rounded,filled", fontname=Helvetica, fontsize=10, color="#888888"];'
    edges = 'edge [fontname=Helvetica, fontsize=9, color="#666666"];'
    return "\n".join(["digraph model {", "compound=true; fontname=Helvetica;", style, edges, *drawing.lines, "}", ""])


def _label(*texts: str) -> str:
    """A quoted string in which nothing has a meaning to Graphviz."""
    plain = ["".join(c if c.isprintable() else "?" for c in text[:MAX_CHARACTERS]) for text in texts]
    lines = [line for text in plain for line in textwrap.wrap(text, LINE_LENGTH)]
    escaped = [line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines]
    return '"' + "\\n".join(escaped) + '"'


def _constant(x: Array) -> str:
    small = x.static_size() <= MAX_SHOWN_ELEMENTS and x.dtype != dtypes.string and x.rank <= 1
    return f"{x!r} = {', '.join(f'{v:.4g}' for v in x.value.ravel().tolist())}" if small else repr(x)


class _Drawing:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.numbers = itertools.count()

    def node(self, colour: str, *texts: str) -> str:
        node = f"n{next(self.numbers)}"
        self.lines.append(f'{node} [label={_label(*texts)}, fillcolor="{colour}"];')
        return node

    def graph(self, graph: Graph, title: str, inputs: Sequence[str] = (), outputs: Sequence[str] = ()) -> str:
        """Returns one of its nodes, for an edge to point at."""
        if title:
            self.lines.append(f"subgraph cluster{next(self.numbers)} {{ label={_label(title)};")
        names = inputs or [f"input {at}" for at in range(len(graph.inputs))]
        makers = {x: self.node(END, name) for x, name in zip(graph.inputs, names)}
        edges = []
        for operator in graph.operators:
            node = self.operator(operator)
            edges += [(x, node) for x in operator.inputs]
            makers |= dict.fromkeys(operator.outputs, node)
        for x, name in zip(graph.outputs, outputs or [f"output {at}" for at in range(len(graph.outputs))]):
            edges.append((x, self.node(END, name, _constant(x) if x.constant else "")))
        self.lines += [f"{makers[x]} -> {node} [label={_label(repr(x))}];" for x, node in edges if x in makers]
        self.lines += ["}"] if title else []
        return next(iter(makers.values()), edges[0][1] if edges else "")

    def operator(self, operator: Operator) -> str:
        op = operator.op
        is_layer = kind_of(operator) in LAYERS
        constants = [_constant(x) for x in operator.inputs if x.constant][:MAX_CONSTANTS]
        node = self.node(
            CONTROL if op.subgraphs else LAYER if is_layer else OTHER, repr(op), *constants, operator.source
        )
        for role, graph in op.attributes().items():
            if isinstance(graph, Graph) and (entry := self.graph(graph, f"{role} of {operator.source}")):
                self.lines.append(f"{node} -> {entry} [style=dashed];")
        return node
