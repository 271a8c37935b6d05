"""Cuts the data of large tensors out of a serialised message, which protobuf would otherwise copy twice."""

from __future__ import annotations

import math

from google.protobuf import message_factory
from google.protobuf.message import DecodeError

from toco_py.frontend.tensorflow.files.protos import Proto
from toco_py.frontend.tensorflow.files.wire_format import (
    DELIMITED,
    FIXED32,
    FIXED64,
    VARINT,
    FileData,
    encode_varint,
    read_varint,
)

MIN_MAPPED_BYTES = 4096  # smaller tensors are copied
DT_FLOAT, DT_UINT8 = 1, 4
MLIR_MAGIC = b"ML\xefR"
MAX_DEPTH = 100  # protobuf's own limit


def parse_without_weights(message_type: Proto, data: FileData | memoryview) -> Proto:
    """The message, in which each large TensorProto has `mapped_offset` and `mapped_size` instead of its data."""
    try:
        return message_type.FromString(_without_weights(message_type.DESCRIPTOR, data, 0, len(data), 0))
    except IndexError:
        raise DecodeError("the message ends early") from None


def _without_weights(descriptor: Proto, data: FileData | memoryview, start: int, end: int, depth: int) -> bytes:
    fields, is_tensor = descriptor.fields_by_number, descriptor.name == "TensorProto"
    pieces, kept, at = [], start, start
    while at < end:
        field_start = at
        tag, size = data[at], data[min(at + 1, end - 1)]
        if tag < 128 and tag & 7 == DELIMITED and size < 128:  # most fields are short, so they cannot hold weights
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
        if size < MIN_MAPPED_BYTES or at > end or (field := fields.get(tag >> 3)) is None:
            continue
        if is_tensor and (
            field.name == "tensor_content" or _is_whole_list(field, data[start:field_start], size, at == end)
        ):
            offset, length = (descriptor.fields_by_name[name].number << 3 for name in ("mapped_offset", "mapped_size"))
            replacement = b"".join(map(encode_varint, (offset, at - size, length, size)))
        elif field.full_name == "tensorflow.AttrValue.s" and data[at - size : at - size + 4] == MLIR_MAGIC:
            replacement = _as_mapped_tensor(descriptor, at - size, size)
        elif field.message_type and depth < MAX_DEPTH:
            inner = _without_weights(field.message_type, data, at - size, at, depth + 1)
            replacement = encode_varint(tag) + encode_varint(len(inner)) + inner
        else:
            continue
        pieces += [data[kept:field_start], replacement]
        kept = at
    if at != end:
        raise DecodeError("the message ends early")
    return b"".join([*pieces, data[kept:end]])


def _as_mapped_tensor(attribute: Proto, offset: int, size: int) -> bytes:
    """A StableHLO module may hold weights too, so it becomes a tensor of bytes."""
    tensor = {
        "dtype": DT_UINT8,
        "tensor_shape": {"dim": [{"size": size}]},
        "mapped_offset": offset,
        "mapped_size": size,
    }
    message_type: Proto = message_factory.GetMessageClass(attribute)
    return bytes(message_type(tensor=tensor).SerializeToString())


def _is_whole_list(field: Proto, before: bytes | memoryview, size: int, is_last: bool) -> bool:
    """Packed floats are raw data too, if nothing else adds to them and there is one for each element."""
    if field.name != "float_val" or not is_last:
        return False
    head: Proto = message_factory.GetMessageClass(field.containing_type).FromString(bytes(before))
    is_alone = head.dtype == DT_FLOAT and not head.float_val and not head.tensor_content
    return is_alone and size == 4 * math.prod(dim.size for dim in head.tensor_shape.dim)
