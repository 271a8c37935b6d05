"""The table of what LiteRT runs. The files in kernels/ fill it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.passes.profile import Emitters
from toco_py.passes.rewriter import Rules

emits: Emitters[Builtin | None] = Emitters()
lowers = Rules()

# In arithmetic kernels, 8-bit and 16-bit integers mean quantised numbers, so plain ones are widened.
FLOAT = frozenset([dtypes.float32])
FLOAT_INT32 = FLOAT | {dtypes.int32}
NUMBERS = FLOAT_INT32 | {dtypes.int64}
NUMBERS_BYTES = NUMBERS | {dtypes.int8, dtypes.uint8}
BOOL = frozenset([dtypes.bool_])


class Builtin:
    """What an `emits` function returns: one operator of the file. None is an omitted input."""

    __slots__ = ("code", "inputs", "table", "options", "custom")

    def __init__(self, code: str, inputs: Sequence[Array | None], table: str = "", /, **options: Any) -> None:
        self.code, self.inputs, self.table, self.options = code, inputs, table, options
        self.custom: tuple[str, bytes] | None = None


def custom(name: str, inputs: Sequence[Array | None], options: bytes) -> Builtin:
    operator = Builtin("CUSTOM", inputs)
    operator.custom = (name, options)
    return operator
