"""Ops that are spelt out when --min_runtime is older than their kernel."""

from __future__ import annotations

from typing import Any

from toco_py.decompositions import decompose
from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ops import activations, elementwise, linear
from toco_py.passes.legalize import Legalizer
from toco_py.targets.tflite.runtimes import is_older
from toco_py.targets.tflite.table import lowers
from toco_py.targets.tflite.versions import first_runtime


@lowers(activations.Gelu, activations.HardSwish, elementwise.Sign, elementwise.Abs, linear.Conv)
def expand_newer_kernel(b: Legalizer, op: Any, x: Array, *others: Array) -> Array | None:
    if b.options.min_runtime is None:
        return None
    is_integer = dtypes.is_integer(x.dtype)
    if isinstance(op, linear.Conv):
        code, version = "CONV_2D", 6 if op.groups > 1 and others[0].shape[-2] != 1 else 1
    else:
        code, version = {
            activations.Gelu: ("GELU", 1),
            activations.HardSwish: ("HARD_SWISH", 1),
            elementwise.Sign: ("SIGN", 2 if is_integer else 1),
            elementwise.Abs: ("ABS", 5 if is_integer else 1),
        }[type(op)]
    return decompose(b, op, x, *others) if is_older(b.options, first_runtime(code, version)) else None
