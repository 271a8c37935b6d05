"""All that the TFLite target knows of a runtime and a device."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from toco_py.ir.model import Model
from toco_py.passes.profile import Profile
from toco_py.targets.target import Runtime
from toco_py.targets.tflite.accelerator import Accelerator
from toco_py.targets.tflite.subgraph import FilePass

ModelPass: TypeAlias = "Callable[[Model], Model]"


class TFLiteProfile(NamedTuple):
    """The fields are in the order in which they are used."""

    early_passes: Sequence[ModelPass]
    legal: Profile  # the kernels and the lowerings
    late_passes: Sequence[ModelPass]  # on the quantised model
    file_passes: Sequence[FilePass]  # on builtin operators
    accelerator: Accelerator | None
    runtime: Runtime  # for validation
