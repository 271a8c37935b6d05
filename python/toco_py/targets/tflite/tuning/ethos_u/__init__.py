"""Forms that Vela places on the Ethos-U, in place of those that it leaves to the CPU or compiles to many cycles."""

from __future__ import annotations

from toco_py.passes.rewriter import Rules
from toco_py.targets.tflite.tuning.ethos_u import arithmetic, layers, movement

LOWERINGS = Rules(arithmetic.lowerings, layers.lowerings, movement.lowerings)
