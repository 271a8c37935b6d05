"""TensorFlow's message types and operator definitions, in a pool of our own, so that TensorFlow is not needed."""

from __future__ import annotations

import functools
import os
import zlib
from typing import Any, TypeAlias

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor import Descriptor

from toco_py.third_party import __file__ as tables

Proto: TypeAlias = Any  # a protobuf message or its class; they are made at run time, so they have no stubs


def _table(name: str) -> bytes:
    with open(os.path.join(os.path.dirname(tables), name), "rb") as file:
        return zlib.decompress(file.read())


def _message_types() -> dict[str, Proto]:
    """Every class is made once, here, and kept.

    protobuf makes a class at its first use and remembers it weakly. Two threads can each make one, and collecting
    either then leaves the messages of the other with a dangling pointer.
    """
    pool, data, at = descriptor_pool.DescriptorPool(), _table("tensorflow_descriptors.bin"), 0
    descriptors: list[Descriptor] = []
    while at < len(data):
        end = at + 4 + int.from_bytes(data[at : at + 4], "little")
        descriptors += pool.AddSerializedFile(data[at + 4 : end]).message_types_by_name.values()
        at = end
    for descriptor in descriptors:
        descriptors += descriptor.nested_types
    return {descriptor.full_name: message_factory.GetMessageClass(descriptor) for descriptor in descriptors}


_MESSAGE_TYPES = _message_types()


def message_type(name: str) -> Proto:
    return _MESSAGE_TYPES[f"tensorflow.{name}"]


@functools.cache
def op_defs() -> dict[str, Proto]:
    return {op.name: op for op in message_type("OpList").FromString(_table("tensorflow_op_defs.bin")).op}
