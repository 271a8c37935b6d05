"""Ways around a kernel's limits on type and rank, which hold for whole families of ops."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Sequence

from toco_py.ir import dtypes
from toco_py.ir.dtypes import DType
from toco_py.ir.model import Array
from toco_py.ops.base import Op
from toco_py.ops.builder import Builder
from toco_py.ops.elementwise import Elementwise
from toco_py.passes.driver import Rule


def _wider_types(dtype: DType) -> list[DType]:
    """The types that hold every value of `dtype`, best first."""
    if dtypes.is_float(dtype):
        return [dtypes.float32] if dtype.itemsize < 4 else []
    if dtype.kind in "biu":
        return [wide for wide in (dtypes.int32, dtypes.int64) if wide.itemsize > dtype.itemsize]
    return []


def in_wider_type(available: Collection[DType]) -> Rule:
    def widen(b: Builder, op: Op, *inputs: Array) -> Sequence[Array] | None:
        data = range(len(inputs))[op.data]
        wide = next((dtype for dtype in _wider_types(inputs[data[0]].dtype) if dtype in available), None)
        if wide is None:
            return None
        inferred = op.infer(*inputs)
        outputs = b.apply(op, [b.cast(x, wide) if at in data else x for at, x in enumerate(inputs)])
        return [b.cast(y, dtype) for y, (dtype, _) in zip(outputs, inferred if type(inferred) is list else [inferred])]

    return widen


def in_lower_rank(max_rank: int) -> Rule:
    def merge_axes(b: Builder, op: Op, *inputs: Array) -> Array | None:
        """Neighbouring axes that broadcast alike become one."""
        if not isinstance(op, Elementwise):
            return None
        shape = op.infer(*inputs)[1]
        operands = [b.with_rank(x, len(shape)) for x in inputs]

        def pattern(axis: int) -> object:
            kinds = [x.shape[axis] == shape[axis] for x in operands]
            return kinds if all(full or x.shape[axis] == 1 for full, x in zip(kinds, operands)) else axis

        groups = [list(axes) for _, axes in itertools.groupby((a for a in range(len(shape)) if shape[a] != 1), pattern)]
        if len(groups) > max_rank:
            return None
        merged = [b.reshape(x, [math.prod(b.dim(x, axis) for axis in group) for group in groups]) for x in operands]
        result, sizes = b.emit(op, *merged), list[object]([1] * len(shape))
        for index, group in enumerate(groups):
            for axis in group:
                full = next((x for x in operands if x.shape[axis] == shape[axis]), None)
                sizes[axis] = b.dim(result, index) if full is None else b.dim(full, axis)
        return b.reshape(result, sizes)

    return merge_axes
