"""The accelerator compiles no model in which a kernel sizes its result at run time, even if the size never changes."""

from __future__ import annotations

from toco_py.errors import ConversionError
from toco_py.ir import dtypes
from toco_py.targets.tflite.builtin import Builtin
from toco_py.targets.tflite.subgraph import Subgraph
from toco_py.targets.tflite.views import drop_unit_axes, like, with_unit_axes

ALWAYS_DYNAMIC = frozenset(["HASHTABLE_FIND", "RANGE", "UNIQUE", "WHERE"])
SIZE_OPERANDS = {  # which must be constants
    **dict.fromkeys(["FILL", "RANDOM_STANDARD_NORMAL", "RANDOM_UNIFORM", "TRANSPOSE_CONV"], slice(0, 1)),
    **dict.fromkeys(["BROADCAST_TO", "MIRROR_PAD", "PAD", "PADV2", "RESHAPE", "TILE", "TOPK_V2"], slice(1, 2)),
    **dict.fromkeys(["BATCH_TO_SPACE_ND", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"], slice(1, None)),
    **dict.fromkeys(["SPACE_TO_BATCH_ND", "STRIDED_SLICE"], slice(1, None)),
    **dict.fromkeys([f"UNSORTED_SEGMENT_{kind}" for kind in ("MAX", "MIN", "PROD", "SUM")], slice(1, None)),
    **dict.fromkeys(["SCATTER_ND", "SLICE"], slice(2, None)),
}


def keep_scalars_as_vectors(subgraph: Subgraph) -> Subgraph:
    """READ_VARIABLE takes an output of rank 0 for one of unknown shape."""
    w = subgraph.emptied()
    for builtin in w.following(subgraph):
        if builtin.code == "READ_VARIABLE" and (y := builtin.outputs[0]).rank == 0:
            drop_unit_axes(w, w.add(builtin.replace(), like(y, (1,))), y)
        elif builtin.code == "ASSIGN_VARIABLE" and (value := builtin.operands[1]).rank == 0:
            w.keep(builtin.replace([builtin.inputs[0], with_unit_axes(w, value, 1)]))
        else:
            w.keep(builtin)
    return w


def check_loadable(subgraphs: list[Subgraph]) -> list[Subgraph]:
    for operator in (operator for subgraph in subgraphs for operator in subgraph.operators):
        if problem := _problem(operator):
            raise ConversionError(
                f"node {operator.source!r}: {problem}, so the GPU accelerator cannot load the model."
                " Cut the graph with --input_arrays or --output_arrays.",
                [operator.source],
            )
    return subgraphs


def _problem(operator: Builtin) -> str:
    if any(y.dtype == dtypes.string for y in operator.outputs):
        return "it makes strings"
    sizes = operator.operands[SIZE_OPERANDS.get(operator.code, slice(0))]
    is_dynamic = operator.code in ALWAYS_DYNAMIC or not all(x.constant for x in sizes)
    return f"LiteRT sizes the result of {operator.code} at run time" if is_dynamic else ""
