"""Bitwise kernels."""

from toco_py.ir import dtypes
from toco_py.ops import bitwise
from toco_py.targets.tflite.table import Builtin, emits

WORDS = frozenset([dtypes.int32])

emits(bitwise.BitwiseXor, dtypes=WORDS, max_rank=4)(lambda w, op, x, y: Builtin("BITWISE_XOR", [x, y]))
emits(bitwise.RightShift, dtypes=WORDS, max_rank=4)(lambda w, op, x, y: Builtin("RIGHT_SHIFT", [x, y]))
