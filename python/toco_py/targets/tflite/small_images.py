"""Where a window is larger than the image, XNNPACK makes up a row. The model checks its sizes and fails instead."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from toco_py.ir import dims
from toco_py.ir.dtypes import bool_
from toco_py.ir.model import Array, Operator
from toco_py.ops import windows
from toco_py.ops.activations import core_op
from toco_py.ops.image import Pool
from toco_py.ops.linear import Conv
from toco_py.targets.tflite.table import Builtin

if TYPE_CHECKING:
    from toco_py.targets.tflite.subgraph import Subgraph


def check_image_sizes(w: Subgraph, arrays: Sequence[Array], unchecked: dict[dims.Dim, int]) -> None:
    """A size that is too small makes an index out of bounds. Done where a size is made, this splits no partition."""
    for x in arrays:
        parts = map(dims.without_offset, x.shape)
        needed = [unchecked.pop(unknown) + offset if unknown in unchecked else 0 for unknown, offset in parts]
        if max(needed, default=0) > 1:
            sizes = w.shape(x, x.rank)
            flags = w.add(Builtin("LESS", [sizes, w.ints(needed)]), Array(bool_, sizes.shape))
            indices = w.add(Builtin("CAST", [flags]), Array(*sizes.type))
            w.add(Builtin("GATHER", [w.ints([0]), indices], "GatherOptions"), Array(*sizes.type))


def least_image_sizes(operators: Sequence[Operator]) -> dict[dims.Dim, int]:
    """The least value of each open size with which every window fits."""
    least: dict[dims.Dim, int] = {}
    implied: set[dims.Dim] = set()  # by the size that a window was slid over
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
            if (
                type(size) is type(count) is dims.Symbol
                and type(extent) is int
                and dims.origin(size) != dims.FROM_SELECTION
            ):
                (unknown, added), (result, more) = dims.without_offset(size), dims.without_offset(count)
                rows = max(least.get(result, 0) + more, 1)
                needed = (rows - 1) * stride + (1 if op.padding == windows.SAME else extent) - added
                least[unknown] = max(least.get(unknown, 0), needed)
                implied.update({result} - {unknown})
    return {size: bound for size, bound in least.items() if size not in implied}
