"""Which operators of a file a delegate or an NPU takes."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from toco_py.ir.model import Array
from toco_py.targets.tflite.builtin import Builtin


class Accelerator(NamedTuple):
    """What takes operators over from the runtime's plain kernels."""

    name: str
    # Why it leaves an operator to them, or "". It is also given the tensors that count as constants.
    refusal: Callable[[Builtin, set[Array]], str]
