"""Reads the sorted key-value table (LevelDB's format) that indexes a checkpoint."""

from __future__ import annotations

from collections.abc import Iterator

import google_crc32c
import numpy as np
from google.protobuf.message import DecodeError

from toco_py.frontend.tensorflow.files.wire_format import FileData, read_varint
from toco_py.ir.constants import Constant
from toco_py.ir.mapped_file import MappedFile

MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
FOOTER_BYTES = 48
RAW, SNAPPY = 0, 1


def masked(crc: int) -> int:
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def checksum(data: bytes | memoryview, file: MappedFile | None = None) -> int:
    crc = 0
    for chunk in Constant(np.frombuffer(data, np.uint8), file).chunks():
        crc = google_crc32c.extend(crc, chunk)
    return masked(crc)


def entries(data: FileData, file: MappedFile | None) -> Iterator[tuple[bytes, memoryview]]:
    """Raises DecodeError or IndexError if the table is damaged."""
    view = memoryview(data)
    if len(view) < FOOTER_BYTES or view[-len(MAGIC) :] != MAGIC:
        raise DecodeError("its index is truncated, or is not an index")
    footer = view[-FOOTER_BYTES:]
    _, _, at = _read_varint_pair(footer, 0)
    offset, size, _ = _read_varint_pair(footer, at)
    if offset + size + 5 + FOOTER_BYTES != len(view):  # the footer has no checksum of its own
        raise DecodeError("its index has the wrong length")
    end = 0
    for _, handle in _block_entries(_block(view, offset, size, file)):
        offset, size, _ = _read_varint_pair(handle, 0)
        if offset < end:
            raise DecodeError("the blocks of its index overlap")
        end = offset + size
        yield from _block_entries(_block(view, offset, size, file))


def _read_varint_pair(data: memoryview, at: int) -> tuple[int, int, int]:
    """Two numbers, such as a block's offset and size, and the position after them."""
    offset, at = read_varint(data, at)
    return offset, *read_varint(data, at)


def _block(view: memoryview, offset: int, size: int, file: MappedFile | None) -> memoryview:
    end = offset + size
    if end + 5 > len(view) or checksum(view[offset : end + 1], file) != _integer(view[end + 1 : end + 5]):
        raise DecodeError("its index fails its checksum")
    if view[end] not in (RAW, SNAPPY):
        raise DecodeError("its index is compressed in an unknown way")
    return view[offset:end] if view[end] == RAW else memoryview(_unsnappy(view[offset:end]))


def _block_entries(block: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    end = len(block) - 4 * (_integer(block[-4:]) + 1)  # the restart points follow the entries
    key, at = b"", 0
    while at < end:
        shared, at = read_varint(block, at)
        unshared, size, at = _read_varint_pair(block, at)
        key = key[:shared] + block[at : at + unshared]
        at += unshared + size
        yield key, block[at - size : at]
    if at != end:
        raise DecodeError("a block of its index ends early")


def _unsnappy(data: memoryview) -> bytearray:
    size, at = read_varint(data, 0)
    result = bytearray()
    while at < len(data):
        tag, at = data[at], at + 1
        kind, length = tag & 3, (tag >> 2) + 1
        if kind == 0:  # literal bytes; a length above 60 counts the bytes that hold the true one
            if length > 60:
                at, length = at + length - 60, _integer(data[at : at + length - 60]) + 1
            result += data[at : at + length]
            at += length
            continue
        width = 1 << (kind - 1)
        distance, at = _integer(data[at : at + width]), at + width
        if kind == 1:
            distance, length = distance | tag >> 5 << 8, (tag >> 2 & 7) + 4
        if not 0 < distance <= len(result):
            raise DecodeError("its compressed index is damaged")
        start = len(result) - distance
        result += (result[start : start + length] * (length // distance + 1))[:length]
    if len(result) != size:
        raise DecodeError("its compressed index is damaged")
    return result


def _integer(data: memoryview) -> int:
    return int.from_bytes(data, "little")
