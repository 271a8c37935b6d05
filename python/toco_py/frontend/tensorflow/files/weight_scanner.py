"""Cuts the data of large tensors out of a serialised message, which protobuf would otherwise copy twice."""

from __future__ import annotations

import math
from typing import Any

from google.protobuf import message_factory
from google.protobuf.message import DecodeError

LARGE = 4096
FLOAT = 1
MAX_DEPTH = 100  # protobuf's own limit
VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5


def read_varint(data: Any, at: int) -> tuple[int, int]:
    """The number, and the position after it."""
    value = 0
    for shift in range(0, 70, 7):
        byte = data[at]
        at += 1
        value |= (byte & 127) << shift
        if byte < 128:
            return value, at
    raise DecodeError("a number is too long")


def _varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 127:
        encoded.append(value & 127 | 128)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def parse_without_weights(message_type: Any, data: Any) -> Any:
    """The message, in which each large TensorProto has `mapped_offset` and `mapped_size` instead of its data."""
    try:
        return message_type.FromString(_stripped(message_type.DESCRIPTOR, data, 0, len(data), 0))
    except IndexError:
        raise DecodeError("the message ends early") from None


def _stripped(descriptor: Any, data: Any, start: int, end: int, depth: int) -> bytes:
    fields, is_tensor = descriptor.fields_by_number, descriptor.name == "TensorProto"
    pieces, kept, at = [], start, start
    while at < end:
        field_start = at
        tag, size = data[at], data[min(at + 1, end - 1)]
        if tag < 128 and tag & 7 == DELIMITED and size < 128:  # most fields are short, and need no more thought
            at += 2 + size
            continue
        tag, at = read_varint(data, at)
        kind = tag & 7
        if kind in (FIXED64, FIXED32):
            at += 8 if kind == FIXED64 else 4
            continue
        if kind not in (VARINT, DELIMITED):
            raise DecodeError("a field has an unknown encoding")
        size, at = read_varint(data, at)
        if kind == VARINT:
            continue
        at += size
        if size < LARGE or at > end or (field := fields.get(tag >> 3)) is None:
            continue
        if is_tensor and (
            field.name == "tensor_content" or _is_whole_list(field, data[start:field_start], size, at == end)
        ):
            offset, length = (descriptor.fields_by_name[name].number << 3 for name in ("mapped_offset", "mapped_size"))
            replacement = b"".join(map(_varint, (offset, at - size, length, size)))
        elif field.message_type and depth < MAX_DEPTH:
            inner = _stripped(field.message_type, data, at - size, at, depth + 1)
            replacement = _varint(tag) + _varint(len(inner)) + inner
        else:
            continue
        pieces += [data[kept:field_start], replacement]
        kept = at
    if at != end:
        raise DecodeError("the message ends early")
    return b"".join([*pieces, data[kept:end]])


def _is_whole_list(field: Any, before: bytes, size: int, is_last: bool) -> bool:
    """Packed floats are raw data too, if nothing else adds to them and there is one for each element."""
    if field.name != "float_val" or not is_last:
        return False
    head: Any = message_factory.GetMessageClass(field.containing_type).FromString(before)
    is_alone = head.dtype == FLOAT and not head.float_val and not head.tensor_content
    return is_alone and size == 4 * math.prod(dim.size for dim in head.tensor_shape.dim)
