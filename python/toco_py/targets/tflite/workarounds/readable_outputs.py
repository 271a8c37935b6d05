"""Gives each output of a signature a tensor that has its name, and that LiteRT's Python API can read when empty."""

from __future__ import annotations

from collections.abc import Sequence

from toco_py.ir import dims, dtypes
from toco_py.ir.model import Array
from toco_py.ops.control import ControlFlow
from toco_py.ops.shapes import Range
from toco_py.targets.tflite.builtin import Builtin
from toco_py.targets.tflite.subgraph import Subgraph


def separate_outputs(subgraph: Subgraph) -> Subgraph:
    if not subgraph.is_signature:
        return subgraph
    w, taken = subgraph.copied(), set(subgraph.inputs)
    input_sizes = {size for x in w.inputs for size in x.shape}
    for at, y in enumerate(subgraph.outputs):
        w.origin = y.producer
        # An empty tensor cannot be read if it comes straight from a data-dependent operator, or is made before the run.
        may_be_empty = any(isinstance(size, dims.Symbol) and size not in input_sizes for size in y.shape)
        is_made_early = (y.constant and 0 in y.shape) or (y.made_by(Range) and not y.is_static)
        if y.made_by(ControlFlow) and not y.is_static:
            y = w.copy(y)
        if is_made_early and y.dtype != dtypes.string:
            y = w.add(Builtin("CAST", [y]), Array(*y.type))
        elif may_be_empty or y in taken:  # also under the same name: the GPU fills only one buffer for each tensor
            y = w.copy(y)
        w.outputs[at] = y
        taken.add(y)
    w.output_names = _distinct(subgraph.output_names)
    return w


def _distinct(names: Sequence[str]) -> list[str]:
    """An output that is listed again gets a prime: LiteRT's compiled models need a name for each."""
    found: dict[str, None] = {}
    for name in names:
        while name in found:
            name += "'"
        found[name] = None
    return list(found)
