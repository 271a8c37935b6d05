"""The target-independent clean-up of an imported model."""

from __future__ import annotations

from toco_py.ir.model import Model
from toco_py.passes.driver import rewrite
from toco_py.passes.rules import activations, arithmetic, layers, movement, rewrites  # noqa: F401 (they register rules)


def simplify(model: Model) -> Model:
    return rewrite(model, rewrites, most_sweeps=2)
