"""All that the TFLite target knows of a runtime and a device."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from toco_py.ir.model import Model
from toco_py.options import Options
from toco_py.passes.editor import edit
from toco_py.passes.profile import Profile
from toco_py.passes.rewriter import Rules
from toco_py.targets.target import Runtime
from toco_py.targets.tflite.accelerator import Accelerator
from toco_py.targets.tflite.subgraph import FilePass, Subgraph

if TYPE_CHECKING:
    from toco_py.quantize.kernels import IntegerKernels
    from toco_py.targets.tflite.arena.estimate import Plan

ModelPass: TypeAlias = "Callable[[Model], Model]"


def litert_integer_kernels(options: Options) -> IntegerKernels:
    """Imports the quantiser only when it is needed."""
    from toco_py.targets.tflite.profiles.integer_kernels import integer_kernels

    return integer_kernels(options)


def compute_on_stored_values(model: Model, is_cpu: bool = False) -> Model:
    """A late pass for models without float, which is imported only when it is needed."""
    from toco_py.targets.tflite.workarounds.stored_values import instead_of_interpolation, on_stored_values

    return edit(model, Rules(on_stored_values, *[instead_of_interpolation] * is_cpu))


class TFLiteProfile(NamedTuple):
    """The fields are in the order in which they are used."""

    early_passes: Sequence[ModelPass]
    legal: Profile  # the kernels and the lowerings
    late_passes: Sequence[ModelPass]  # on the quantised model
    file_passes: Sequence[FilePass]  # on builtin operators
    accelerator: Accelerator | None
    runtime: Runtime  # for validation
    # For the quantiser, which runs between `legal` and `late_passes`: the kernels, the schemes and their speed.
    integer_kernels: Callable[[Options], IntegerKernels] = litert_integer_kernels
    plan_arena: Callable[[list[Subgraph]], Plan] | None = None  # runs after the file passes
    avoids_float: bool = False  # whether an integer model is first tried without any float operator
