"""All that the TFLite target knows of a runtime and a device."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from toco_py.ir.model import Array, Model
from toco_py.passes.profile import Profile
from toco_py.targets.tflite.builtin import Builtin
from toco_py.targets.tflite.subgraph import FilePass

ModelPass: TypeAlias = "Callable[[Model], Model]"


class Accelerator(NamedTuple):
    """What takes operators over from the runtime's plain kernels."""

    name: str
    # Why it leaves an operator to them, or "". It is also given the tensors that count as constants.
    refusal: Callable[[Builtin, set[Array]], str]


class TFLiteProfile(NamedTuple):
    """The fields are in the order in which they are used."""

    early_passes: Sequence[ModelPass]
    legal: Profile  # the kernels and the lowerings
    late_passes: Sequence[ModelPass]  # on the quantised model
    file_passes: Sequence[FilePass]  # on builtin operators
    accelerator: Accelerator | None
