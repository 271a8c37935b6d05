"""The target-independent clean-up of an imported model."""

from __future__ import annotations

from toco_py.ir.model import Model
from toco_py.passes.driver import rewrite
from toco_py.passes.rules import rewrites


def simplify(model: Model) -> Model:
    return rewrite(model, rewrites, most_sweeps=2)
