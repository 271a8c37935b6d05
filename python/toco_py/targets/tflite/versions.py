"""The lowest version of each operator that computes it correctly, and the first runtime that has that version."""

from __future__ import annotations

from collections.abc import Sequence

from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.targets.tflite.table import Builtin


def operator_version(builtin: Builtin, outputs: Sequence[Array]) -> int:
    code, options = builtin.code, builtin.options
    inputs = [x for x in builtin.inputs if x is not None]
    dtype, rank = (inputs[0].dtype, max(x.rank for x in inputs)) if inputs else (None, 0)
    if code == "BROADCAST_TO":
        return 2
    if code == "CONV_2D":
        return 6 if inputs[0].shape[3] != inputs[1].shape[3] and isinstance(inputs[0].shape[3], int) else 1
    if code == "DEPTHWISE_CONV_2D":
        return 2 if options["dilation_w_factor"] * options["dilation_h_factor"] > 1 else 1
    if code == "FULLY_CONNECTED":
        return 5 if options["keep_num_dims"] else 1
    if code == "TRANSPOSE_CONV":
        return 3 if len(inputs) == 4 else 1
    if code in ("ADD", "SUB", "MUL") and dtype == dtypes.int64:
        return 5 if code == "MUL" else 4
    if code == "GATHER":
        return 5 if options["batch_dims"] else 3 if dtype == dtypes.bool_ else 1
    if code.startswith("RESIZE"):
        return 3 if options["half_pixel_centers"] or (options["align_corners"] and "NEAREST" in code) else 1
    if rank > 4:
        return {
            "SUB": 3,
            "DIV": 2,
            "MAXIMUM": 3,
            "MINIMUM": 3,
            "STRIDED_SLICE": 4,
            "SLICE": 5,
            "PAD": 4,
            "PADV2": 4,
            "TRANSPOSE": 4,
        }.get(code, 1)
    return 1


def first_runtime(code: str, version: int) -> tuple[int, ...]:
    return (2, 14, 0)
