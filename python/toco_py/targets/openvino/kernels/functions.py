"""Elementary functions and bitwise operators."""

from toco_py.ir import dtypes
from toco_py.ops import bitwise, elementary
from toco_py.targets.openvino.table import FLOAT, plain

WORDS = frozenset([dtypes.int32])

for name in ("Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh"):
    plain(getattr(elementary, name), name, 1, FLOAT)
for name in ("Asinh", "Acosh", "Atanh"):
    plain(getattr(elementary, name), name, 4, FLOAT)
plain(elementary.Softplus, "SoftPlus", 4, FLOAT)
for name in ("BitwiseAnd", "BitwiseOr", "BitwiseXor"):
    plain(getattr(bitwise, name), name, 13, WORDS, auto_broadcast="numpy")
for name in ("LeftShift", "RightShift"):
    plain(getattr(bitwise, name), f"Bitwise{name}", 15, WORDS, auto_broadcast="numpy")
