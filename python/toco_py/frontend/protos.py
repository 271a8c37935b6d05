"""TensorFlow's message types and operator definitions, in a pool of our own, so that TensorFlow is not needed."""

from __future__ import annotations

import functools
import os
import zlib
from typing import Any

from google.protobuf import descriptor_pool, message_factory

from toco_py.third_party import __file__ as tables


def _table(name: str) -> bytes:
    with open(os.path.join(os.path.dirname(tables), name), "rb") as file:
        return zlib.decompress(file.read())


def _pool() -> Any:
    pool, data, at = descriptor_pool.DescriptorPool(), _table("tensorflow_descriptors.bin"), 0
    while at < len(data):
        end = at + 4 + int.from_bytes(data[at : at + 4], "little")
        pool.AddSerializedFile(data[at + 4 : end])
        at = end
    return pool


_POOL = _pool()


def message_type(name: str) -> Any:
    return message_factory.GetMessageClass(_POOL.FindMessageTypeByName(f"tensorflow.{name}"))


@functools.cache
def op_defs() -> dict[str, Any]:
    return {op.name: op for op in message_type("OpList").FromString(_table("tensorflow_op_defs.bin")).op}
