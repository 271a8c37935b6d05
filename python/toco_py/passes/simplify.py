"""The target-independent clean-up of an imported model."""

from __future__ import annotations

from toco_py.folders import import_all
from toco_py.ir.model import Model
from toco_py.passes.driver import rewrite
from toco_py.passes.rules import complex_pairs, rewrites  # noqa: F401 (first, so that no other rule sees complex numbers)
from toco_py.passes.tied_weights import tie_weights


def simplify(model: Model) -> Model:
    import_all("toco_py.passes.rules")
    return tie_weights(rewrite(model, rewrites))
