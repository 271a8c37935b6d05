"""Custom operators, and TensorFlow's own as Flex operators."""

from __future__ import annotations

import struct

from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ops.custom import AssumedRank, Custom, Flex
from toco_py.targets.tflite.subgraph import Subgraph
from toco_py.targets.tflite.table import Builtin, custom, emits
from toco_py.targets.tflite.writer import tensor_type

STRING_32, VECTOR_32 = 5 << 2 | 2, 10 << 2 | 2  # FlexBuffer types with 4-byte lengths


@emits(Custom)
def custom_operator(w: Subgraph, op: Custom, *inputs: Array) -> Builtin:
    from flatbuffers import flexbuffers

    return custom(op.name, inputs, bytes(flexbuffers.Dumps(dict(op.settings))))


@emits(Flex)
def flex_operator(w: Subgraph, op: Flex, *inputs: Array) -> Builtin:
    return custom(f"Flex{op.name}", inputs, _two_strings(op.name.encode(), op.node_def))


def _two_strings(*strings: bytes) -> bytes:
    """A FlexBuffer vector. The `flatbuffers` package writes only strings that are text."""
    first, second = (struct.pack("<I", len(data)) + data + bytes(4 - len(data) % 4) for data in strings)
    vector = struct.pack("<III2B2x", 2, len(first) + len(second), len(second) + 4, STRING_32, STRING_32)
    return first + second + vector + struct.pack("<I2B", len(vector) - 4, VECTOR_32, 4)


@emits(AssumedRank)
def assumed_rank(w: Subgraph, op: AssumedRank, x: Array) -> Builtin | None:
    (y,) = w.operator.outputs
    if not op.is_relied_on and not any(y in each.inputs for each in w.graph.operators):
        w.outputs = [x if output is y else output for output in w.outputs]
        return None
    sizes = (dtypes.int32, (x.rank,))
    shape = w.add(Builtin("SHAPE", [x], "ShapeOptions", out_type=tensor_type(dtypes.int32)), Array(*sizes))
    return Builtin("RESHAPE", [x, w.add(Builtin("RESHAPE", [shape, w.ints([x.rank])]), Array(*sizes))])
