"""Refusing what the runtime would load, and then compute wrongly."""

from __future__ import annotations

from collections.abc import Iterator

from toco_py.errors import ConversionError
from toco_py.ir import dtypes
from toco_py.ir.model import Array, Graph, Signature
from toco_py.ops import elementwise
from toco_py.ops.state import ReadVariable

# The runtime clamps a constant to int32, which keeps its order among values that fit.
_ORDERING = (elementwise.Comparison, elementwise.Minimum, elementwise.Maximum)
_WIDE = (dtypes.int64, dtypes.uint32, dtypes.uint64)


def _uses(graph: Graph) -> Iterator[tuple[Array, str]]:
    yield from ((y, y.name) for y in graph.outputs)
    for operator in graph.operators:
        if not isinstance(operator.op, _ORDERING):
            yield from ((x, operator.source) for x in operator.inputs if x.constant is not None)
        if isinstance(operator.op, ReadVariable):
            yield operator.op.variable.initial, operator.source
        for subgraph in operator.op.subgraphs:
            yield from ((x, source or operator.source) for x, source in _uses(subgraph))


def check_integer_constants(graph: Graph) -> None:
    wide = {x: source for x, source in _uses(graph) if x.constant is not None and x.dtype in _WIDE}
    for x, source in wide.items():
        value = x.value
        for extreme in (int(value.min(initial=0)), int(value.max(initial=0))):
            if not -dtypes.INT32_MAX - 1 <= extreme <= dtypes.INT32_MAX:
                raise ConversionError(
                    f"node {source!r}: OpenVINO computes {x.dtype} as int32, which cannot hold the constant {extreme}. "
                    "Cut the graph with --input_arrays or --output_arrays, or convert to TFLite.",
                    [source],
                )


def check_inputs_and_outputs(signature: Signature) -> None:
    graph = signature.graph
    for x, name in zip(graph.inputs + graph.outputs, signature.input_names + signature.output_names):
        if x.dtype.kind == "c":
            raise ConversionError(
                f"{name!r} is {x.dtype}, and OpenVINO has no complex inputs or outputs. "
                "Take or give the real and imaginary parts instead.",
                [name],
            )
