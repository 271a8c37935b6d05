"""The primitives of MLIR bytecode: variable-width integers, blobs and sections."""

from __future__ import annotations

from toco_py.errors import Invalid

ALIGNED = 0x80  # in a section's id


def damaged(problem: str) -> Invalid:
    return Invalid(f"the StableHLO module is damaged ({problem}); export the model again")


class Cursor:
    """Reads forwards through one range of the module's bytes."""

    __slots__ = ("data", "at", "end")

    def __init__(self, data: memoryview, at: int, end: int) -> None:
        self.data, self.at, self.end = data, at, end

    def byte(self) -> int:
        at = self.at
        if at >= self.end:
            raise damaged("it ends too early")
        self.at = at + 1
        return self.data[at]

    def varint(self) -> int:
        """The trailing zeros of the first byte count the bytes that follow."""
        at = self.at
        if at >= self.end:
            raise damaged("it ends too early")
        first = self.data[at]
        if first & 1:
            self.at = at + 1
            return first >> 1
        length = (first & -first).bit_length() or 9
        self.at = end = at + length
        if end > self.end:
            raise damaged("it ends too early")
        return int.from_bytes(self.data[at:end], "little") >> (length if first else 8)

    def signed(self) -> int:
        zigzag = self.varint()
        return (zigzag >> 1) ^ -(zigzag & 1)

    def bounded(self, count: int) -> int:
        """A number of items to come, each of which takes a byte or more."""
        if count > self.end - self.at:
            raise damaged("a count is larger than the data")
        return count

    def count(self) -> int:
        return self.bounded(self.varint())

    def varints(self) -> list[int]:
        return [self.varint() for _ in range(self.count())]

    def take(self, size: int) -> Cursor:
        start = self.at
        self.at += self.bounded(size)
        return Cursor(self.data, start, self.at)

    def blob(self) -> Cursor:
        return self.take(self.varint())

    def section(self) -> tuple[int, Cursor]:
        kind, size = self.byte(), self.varint()
        if kind & ALIGNED:
            self.take(-self.at % max(self.varint(), 1))
        return kind & ~ALIGNED, self.take(size)

    def view(self) -> memoryview:
        return self.data[self.at : self.end]
