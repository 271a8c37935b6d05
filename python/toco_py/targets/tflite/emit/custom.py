"""Custom operators, and TensorFlow's own as Flex operators."""

from __future__ import annotations

import struct

from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ops.custom import AssumedRank, Custom, Flex
from toco_py.ops.sequences import CtcBeamSearch
from toco_py.targets.tflite.builtin import Builtin, custom
from toco_py.targets.tflite.emit.registry import FLOAT, emits
from toco_py.targets.tflite.emit.selection import Selection

STRING_32, VECTOR_32 = 5 << 2 | 2, 10 << 2 | 2  # FlexBuffer types with 4-byte lengths


@emits(Custom)
def custom_operator(w: Selection, op: Custom, *inputs: Array) -> Builtin:
    from flatbuffers import flexbuffers

    return custom(op.name, inputs, bytes(flexbuffers.Dumps(dict(op.settings))))


@emits(Flex)
def flex_operator(w: Selection, op: Flex, *inputs: Array) -> Builtin:
    return custom(f"Flex{op.name}", inputs, _two_strings(op.name.encode(), op.node_def))


def _two_strings(*strings: bytes) -> bytes:
    """A FlexBuffer vector. The `flatbuffers` package writes only strings that are text."""
    first, second = (struct.pack("<I", len(data)) + data + bytes(4 - len(data) % 4) for data in strings)
    vector = struct.pack("<III2B2x", 2, len(first) + len(second), len(second) + 4, STRING_32, STRING_32)
    return first + second + vector + struct.pack("<I2B", len(vector) - 4, VECTOR_32, 4)


@emits(AssumedRank)
def assumed_rank(w: Selection, op: AssumedRank, x: Array) -> Builtin:
    """The RESHAPE of the shape fails for another rank."""
    shape = w.add(Builtin("RESHAPE", [w.shape(x, x.rank), w.ints([x.rank])]), Array(dtypes.int32, (x.rank,)))
    return Builtin("RESHAPE", [x, shape])


@emits(CtcBeamSearch, dtypes=FLOAT)
def beam_search(w: Selection, op: CtcBeamSearch, logits: Array, lengths: Array) -> None:
    """TOCO's operator, for a runtime that registers it."""
    from flatbuffers import flexbuffers

    *paths, scores = w.operator.outputs
    narrow = [Array(dtypes.int32, x.shape) for x in paths]  # the custom kernel writes int32
    options = bytes(flexbuffers.Dumps(op.attributes()))
    w.append(custom("CTC_BEAM_SEARCH_DECODER", [logits, lengths], options), [*narrow, scores])
    for found, result in zip(narrow, paths):
        w.add(Builtin("CAST", [found]), result)
