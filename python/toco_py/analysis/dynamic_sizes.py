"""Sizes that depend on the values of a model's inputs, and not only on their shapes."""

from __future__ import annotations

from toco_py.analysis.dataflow import downstream
from toco_py.ir import dims
from toco_py.ir.model import Array, Graph, Model, Operator


def has_data_dependent_size(x: Array) -> bool:
    return any(map(dims.depends_on_data, x.shape))


def first_open_size(graph: Graph) -> Operator | None:
    return next((each for each in graph.walk() if not all(y.is_static for y in each.outputs)), None)


def data_dependent_sizes(model: Model) -> list[Operator]:
    """The operators that first make such a size, in order. Those that only pass one on are left out."""
    operators = [operator for signature in model for operator in signature.graph.walk()]
    if not any(has_data_dependent_size(y) for operator in operators for y in operator.outputs):
        return []
    # A size that is computed in floats has the same origin whether it comes from values or from shapes.
    inputs = [x for signature in model for x in signature.graph.inputs]
    from_data = downstream(inputs, operators, lambda operator, _: operator.op.reads_values)
    return [operator for signature in model for operator in _first_makers(signature.graph, from_data)]


def _first_makers(graph: Graph, from_data: set[Array]) -> list[Operator]:
    found = []
    for operator in graph.operators:
        inner = [each for subgraph in operator.op.subgraphs for each in _first_makers(subgraph, from_data)]
        is_maker = any(map(has_data_dependent_size, operator.outputs)) and not from_data.isdisjoint(operator.inputs)
        is_first = is_maker and not any(map(_carries_size, operator.inputs))
        found += inner or ([operator] if is_first else [])
    return found


def _carries_size(x: Array) -> bool:
    """Whether such a size is in the array's shape, or among its elements."""
    elements = () if x.known is None else x.known.flat
    return has_data_dependent_size(x) or any(size is not None and dims.depends_on_data(size) for size in elements)
