"""The .bin file: constants one after another, each distinct one once."""

from __future__ import annotations

import itertools
from collections.abc import Collection
from typing import BinaryIO

import numpy as np

from toco_py.ir import dtypes
from toco_py.ir.constants import Constant
from toco_py.ir.model import Array

SMALL_BYTES = 1 << 10  # such constants are compared whole
SAMPLED_BYTES = 255
ALIGNMENT = 64  # the runtime maps the file, and its kernels read the constants in place


class Weights:
    def __init__(self, file: BinaryIO, unshared: Collection[Constant | None]) -> None:
        self.file, self.end = file, 0
        self.unshared = unshared  # those that must not lie where an equal one does
        self._offsets: dict[object, int] = {}  # by Constant, by small content, and by digest
        self._sampled: dict[object, Constant | None] = {}  # the first with each sample, until its digest is needed

    def place(self, x: Array) -> tuple[int, int]:
        """The offset and size of a constant, which is written if it is new."""
        constant, size = x.constant, x.static_size() * x.dtype.itemsize
        assert constant is not None
        if x.dtype == dtypes.string:
            return self._small(_string_buffer(constant.value().ravel().tolist()), 4)
        if size <= SMALL_BYTES and constant not in self.unshared:
            return self._small(constant.value().tobytes(), x.dtype.itemsize)
        if constant not in self._offsets:
            self._offsets[constant] = self._large(constant, size)
        return self._offsets[constant], size

    def _small(self, data: bytes, alignment: int) -> tuple[int, int]:
        offset = self._offsets.get((data, alignment))
        if offset is None:
            offset = self._offsets[data, alignment] = self._reserve(len(data), alignment)
            self.file.write(data)
        return offset, len(data)

    def _large(self, constant: Constant, size: int) -> int:
        chunks = constant.chunks()
        first = next(chunks)
        offset = None if constant in self.unshared else self._earlier_copy(constant, size, first)
        if offset is None:
            offset = self._reserve(size, ALIGNMENT)
            for chunk in itertools.chain([first], chunks):
                self.file.write(chunk.data)
        return offset

    def _earlier_copy(self, constant: Constant, size: int, first: np.ndarray) -> int | None:
        """Hashing costs more than writing, so only constants that agree in a sample are hashed."""
        sample = (size, first[:: len(first) // SAMPLED_BYTES | 1].tobytes())
        earlier = self._sampled.setdefault(sample, constant)
        if earlier is constant:
            return None
        if earlier is not None:
            self._offsets[earlier.digest()], self._sampled[sample] = self._offsets[earlier], None
        offset = self._offsets.setdefault(constant.digest(), self._aligned(ALIGNMENT))
        return offset if offset < self.end else None

    def _aligned(self, alignment: int) -> int:
        return self.end + -self.end % alignment

    def _reserve(self, size: int, alignment: int) -> int:
        offset = self._aligned(alignment)
        self.file.write(bytes(offset - self.end))
        self.end = offset + size
        return offset


def _string_buffer(strings: list[bytes]) -> bytes:
    header = [len(strings), *itertools.accumulate(map(len, strings), initial=0)]
    return b"".join([*(number.to_bytes(4, "little") for number in header), *strings])
