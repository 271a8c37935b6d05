"""Varints and wire types, as protobuf encodes them. Checkpoints use the same varints."""

from __future__ import annotations

import mmap
from typing import TypeAlias

from google.protobuf.message import DecodeError

FileData: TypeAlias = bytes | mmap.mmap
VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5


def read_varint(data: FileData | memoryview, at: int) -> tuple[int, int]:
    """The number, and the position after it."""
    value = 0
    for shift in range(0, 70, 7):
        byte = data[at]
        at += 1
        value |= (byte & 127) << shift
        if byte < 128:
            return value, at
    raise DecodeError("a number is too long")


def encode_varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 127:
        encoded.append(value & 127 | 128)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)
