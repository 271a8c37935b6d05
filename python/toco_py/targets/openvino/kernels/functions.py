"""Elementary functions. The SoftPlus kernel is left out: it loses results below 1e-5."""

from toco_py.ops import math_functions
from toco_py.targets.openvino.table import FLOAT, plain

for name in ("Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh"):
    plain(getattr(math_functions, name), name, 1, FLOAT)
for name in ("Asinh", "Acosh", "Atanh"):
    plain(getattr(math_functions, name), name, 4, FLOAT)
