"""The table of emitters, and the sets of types that kernels take."""

from __future__ import annotations

from collections.abc import Collection

from toco_py.ir import dtypes
from toco_py.ir.dtypes import DType
from toco_py.ir.op import Op
from toco_py.passes.profile import Emitters
from toco_py.targets.tflite.builtin import Builtin

emits: Emitters[Builtin | None] = Emitters()  # an emitter that returns None has added the last operator itself

# In arithmetic kernels, 8-bit and 16-bit integers mean quantised numbers, so plain ones are widened.
FLOAT = frozenset([dtypes.float32])
FLOAT_INT32 = FLOAT | {dtypes.int32}
NUMBERS = FLOAT_INT32 | {dtypes.int64}
NUMBERS_BYTES = NUMBERS | {dtypes.int8, dtypes.uint8}
BOOL = frozenset([dtypes.bool_])
MOVABLE = NUMBERS_BYTES | BOOL


def plain(
    kind: type[Op], code: str, types: Collection[DType] | None, table: str = "", max_rank: int | None = None
) -> None:
    """A kernel that takes the op's operands as they are."""
    emits(kind, dtypes=types, max_rank=max_rank)(lambda w, op, *inputs: Builtin(code, inputs, table))
