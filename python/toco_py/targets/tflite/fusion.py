"""Activations that a TFLite operator applies itself."""

from __future__ import annotations

import math

from toco_py.ir.model import Array
from toco_py.ops.activations import Activated, Clamp
from toco_py.ops.builder import Builder
from toco_py.ops.elementwise import Add, Div, Mul, Sub
from toco_py.ops.image import Pool
from toco_py.ops.linear import Conv, Dense
from toco_py.passes.driver import Rules

FUSED_ACTIVATIONS = {Clamp(0.0, math.inf): 1, Clamp(-1.0, 1.0): 2, Clamp(0.0, 6.0): 3}

fusions = Rules()


@fusions(Clamp)
def fuse_activation(b: Builder, op: Clamp, y: Array) -> Array | None:
    producer = y.exclusive_producer((Conv, Dense, Pool, Add, Sub, Mul, Div))
    if producer is None or op not in FUSED_ACTIVATIONS:
        return None
    return b.emit(Activated(producer.op, op), *producer.inputs)
