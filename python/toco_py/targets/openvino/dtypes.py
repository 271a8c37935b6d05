"""The element types that groups of kernels take."""

from toco_py.ir import dtypes

# Narrower types saturate or round differently in arithmetic kernels, so they are widened.
FLOAT = frozenset([dtypes.float32])
INTEGERS = frozenset([dtypes.int32, dtypes.int64])
NUMBERS = FLOAT | INTEGERS
BOOL = frozenset([dtypes.bool_])
MOVABLE = NUMBERS | BOOL | {dtypes.int8, dtypes.int16, dtypes.uint8, dtypes.uint16, dtypes.uint32, dtypes.uint64}
MOVABLE |= {dtypes.float16, dtypes.float64}
