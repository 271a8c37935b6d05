"""What the API, validation and reports ask of an output format."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import BinaryIO, NamedTuple, Protocol

import numpy as np

from toco_py.ir.dtypes import DType
from toco_py.ir.model import Model


class Call(NamedTuple):
    """One run of a model."""

    signature: int
    inputs: list[np.ndarray]


class SignatureNames(NamedTuple):
    key: str
    inputs: list[str]
    outputs: list[str]


class Runtime(NamedTuple):
    """The library that runs a written file."""

    name: str
    package: str
    file_name: str  # any name that it takes
    run: Callable[[str, Sequence[SignatureNames], Sequence[Call]], list[list[np.ndarray]]]  # for a child process
    stand_in: Runtime | None = None  # takes its place on a machine where it does not work
    probe: Callable[[], None] | None = None  # for a child process: raises if it is installed, but does not work
    dtypes: Collection[DType] | None = None  # of the inputs and outputs that it can pass from Python; None is any
    in_float16: Runtime | None = None  # the same runtime, if devices compute in float16 by default


class Fallback(NamedTuple):
    """An operator of the file that the accelerator leaves to the runtime's plain kernels."""

    operator: str
    reason: str
    node: str


class Strips(NamedTuple):
    """What it took to fit --arena_limit."""

    nodes: list[str]  # those that run in strips
    multiply_adds: int  # without strips
    extra_multiply_adds: int


class Arena(NamedTuple):
    """The RAM that TensorFlow Lite Micro needs for a file."""

    bytes: int  # to give the interpreter, which needs more than `in_use` to load some small models
    in_use: int
    tensors: int  # the part of `in_use` that holds activations
    variables: int  # how many resource variables the interpreter must make room for
    has_plan: bool  # whether the file says where its tensors lie
    strips: Strips | None = None

    @property
    def extra_share(self) -> float:
        return self.strips.extra_multiply_adds / max(self.strips.multiply_adds, 1) if self.strips else 0


class ModelFile(Protocol):
    """The last graph: the file, operator for operator. Its weights are computed when it is written."""

    @property
    def arena(self) -> Arena | None:
        """None unless it is for a microcontroller."""

    def write(self, files: Sequence[BinaryIO]) -> None: ...

    def operator_counts(self) -> Counter[str]:
        """By the format's own names for its operators."""

    def oldest_runtime(self) -> str:
        """Such as "TFLite 2.14"."""

    def fallbacks(self) -> list[Fallback] | None:
        """None if the target names no accelerator."""


class Target(Protocol):
    """An output format, with the device and the options that were chosen."""

    @property
    def runtime(self) -> Runtime: ...

    def fuse_detection(self, model: Model) -> Model:
        """The imported model, with its post-processing done by the runtime's fused operator."""

    def prepare(self, model: Model) -> Model:
        """The simplified model, legalised and quantised. The interpreter can still run it."""

    def lower(self, model: Model) -> ModelFile:
        """A prepared model in the format's own operators."""

    def paths(self, output_file: str) -> list[str]:
        """The files that `ModelFile.write` fills."""
