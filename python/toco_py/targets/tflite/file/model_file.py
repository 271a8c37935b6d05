"""A TFLite file that is ready to be written, and what can be told of it without writing."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from toco_py.ir.constants import Constant
from toco_py.ir.model import Array
from toco_py.targets.target import Arena, Fallback
from toco_py.targets.tflite.accelerator import Accelerator
from toco_py.targets.tflite.builtin import Builtin
from toco_py.targets.tflite.file import versions, writer
from toco_py.targets.tflite.file.buffers import first_copies
from toco_py.targets.tflite.file.min_runtime import Requirements
from toco_py.targets.tflite.subgraph import Subgraph


class TFLiteFile:
    def __init__(self, subgraphs: Sequence[Subgraph], accelerator: Accelerator | None) -> None:
        self.subgraphs, self.accelerator = subgraphs, accelerator
        self.arena: Arena | None = None
        self.metadata: dict[str, bytes] = {}
        self.attachments: dict[str, bytes] = {}  # files that the metadata names

    def operators(self) -> Iterator[Builtin]:
        return (operator for subgraph in self.subgraphs for operator in subgraph.operators)

    def write(self, files: Sequence[BinaryIO]) -> None:
        size = writer.write(self.subgraphs, self._first_copies, self.metadata, files[0])
        if self.attachments:
            from toco_py.targets.tflite.file.attachments import archive

            files[0].write(archive(self.attachments, size))

    def operator_counts(self) -> Counter[str]:
        return Counter([operator.name for operator in self.operators()])

    def requirements(self) -> Requirements:
        needs: Requirements = {}
        for operator in self.operators():
            version = versions.operator_version(operator)
            key = (versions.first_correct_runtime(operator, version), f"{operator.code} version {version}")
            needs[key] = needs.get(key) or operator.source
        if writer.needs_offsets(self._first_copies):
            needs[versions.FIRST_WITH_BUFFER_OFFSETS, "a file whose weights come near 2 GB or more"] = ""
        return needs

    def oldest_runtime(self) -> str:
        releases = [release for release, _ in self.requirements()]
        return f"TFLite {versions.release_name(max(releases, default=versions.OLDEST_RUNTIME))}"

    def fallbacks(self) -> list[Fallback] | None:
        if self.accelerator is None:
            return None
        left_out = (item for subgraph in self.subgraphs for item in self.accelerator.left_out(subgraph).items())
        return [Fallback(operator.name, reason, operator.source) for operator, reason in left_out]

    @functools.cached_property
    def _first_copies(self) -> dict[Constant, Array]:
        read = [x for operator in self.operators() for x in operator.inputs if x]
        return first_copies([*read, *(y for subgraph in self.subgraphs for y in subgraph.outputs)])
