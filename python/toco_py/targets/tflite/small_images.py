"""Where a window is larger than the image, XNNPACK makes up a row. The model checks its sizes and fails instead."""

from __future__ import annotations

from collections.abc import Sequence

from toco_py.ir import dims
from toco_py.ir.dtypes import bool_
from toco_py.ir.model import Array, Graph, Operator
from toco_py.ops import windows
from toco_py.ops.activations import core_op
from toco_py.ops.image import Pool
from toco_py.ops.linear import Conv
from toco_py.targets.tflite.subgraph import Subgraph
from toco_py.targets.tflite.table import Builtin


def check_image_sizes(w: Subgraph, graph: Graph) -> None:
    """A size that is too small makes an index out of bounds. Done first, this splits no delegate's partition."""
    if all(dims.is_static(x.shape[1:]) for x in graph.inputs):
        return
    least = _least_sizes(graph.operators)
    for x in graph.inputs:
        needed = [least.pop(size, 0) for size in x.shape]
        if max(needed, default=0) > 1:
            sizes = w.shape(x, x.rank)
            flags = w.add(Builtin("LESS", [sizes, w.ints(needed)]), Array(bool_, sizes.shape))
            indices = w.add(Builtin("CAST", [flags]), Array(*sizes.type))
            w.add(Builtin("GATHER", [w.ints([0]), indices], "GatherOptions"), Array(*sizes.type))


def _least_sizes(operators: Sequence[Operator]) -> dict[dims.Dim, int]:
    """The least value of each open size with which every window fits."""
    least: dict[dims.Dim, int] = {}
    for operator in reversed(operators):
        op = core_op(operator)
        if isinstance(op, Pool):
            extents = list(op.window)
        elif isinstance(op, Conv):
            extents = windows.dilated(operator.inputs[1].shape[:-2], op.dilations)
        else:
            continue
        sizes, counts = operator.inputs[0].shape[1:-1], operator.outputs[0].shape[1:-1]
        for size, count, extent, stride in zip(sizes, counts, extents, op.strides):
            if type(size) is type(count) is dims.Symbol and type(extent) is int:
                (unknown, added), (result, more) = dims.without_offset(size), dims.without_offset(count)
                rows = max(least.get(result, 0) + more, 1)
                needed = (rows - 1) * stride + (1 if op.padding == windows.SAME else extent) - added
                least[unknown] = max(least.get(unknown, 0), needed)
    return least
