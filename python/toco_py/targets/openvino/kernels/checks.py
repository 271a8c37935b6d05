"""Checks of indices, which the runtime does not make by itself."""

from __future__ import annotations

from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.indexing import CheckIndex
from toco_py.targets.openvino.overflow import Checked
from toco_py.targets.openvino.table import lowers


@lowers(CheckIndex)
def fail_outside(b: Builder, op: CheckIndex, index: Array, length: Array) -> Array:
    is_inside = b.all(b.reshape((index >= 0) & (index < length), [-1]), [0])
    return b.emit(Checked("has an index outside its list"), index, ~is_inside)
