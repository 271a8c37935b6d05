"""Random numbers."""

from __future__ import annotations

from toco_py.ir.model import Array
from toco_py.ops import state
from toco_py.targets.tflite.subgraph import Subgraph
from toco_py.targets.tflite.table import Builtin, emits


@emits(state.RandomUniform, state.RandomNormal)
def draw(w: Subgraph, op: state.Random, shape: Array) -> Builtin:
    code = "RANDOM_UNIFORM" if isinstance(op, state.RandomUniform) else "RANDOM_STANDARD_NORMAL"
    return Builtin(code, [shape], "RandomOptions", seed=op.seed, seed2=op.seed2)
