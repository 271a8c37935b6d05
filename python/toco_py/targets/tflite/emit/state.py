"""Reading and writing variables and hash tables."""

from __future__ import annotations

from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ops.indexing import HashLookup
from toco_py.ops.state import AssignVariable, ReadVariable
from toco_py.targets.tflite.builtin import Builtin
from toco_py.targets.tflite.emit.registry import emits
from toco_py.targets.tflite.emit.resources import assignment, stored_dtype
from toco_py.targets.tflite.emit.selection import Selection


def _holds_numbers(op: ReadVariable | AssignVariable, *inputs: Array) -> bool:
    return op.variable.initial.dtype != dtypes.string


@emits(ReadVariable, accepts=_holds_numbers)
def emit_read(w: Selection, op: ReadVariable) -> Builtin:
    read = Builtin("READ_VARIABLE", [w.resources.handle(w, op.variable)])
    if None not in op.variable.shape:
        return read
    # The kernel takes the shape from the variable only for an output that is declared without one.
    (result,), stored = w.operator.outputs, stored_dtype(op.variable)
    value = w.add(read, Array(stored, ()))
    shaped = Builtin("RESHAPE", [value, w.shape(value, result.rank)])
    return shaped if stored == result.dtype else Builtin("BITCAST", [w.add(shaped, Array(stored, result.shape))])


@emits(AssignVariable, accepts=_holds_numbers)
def emit_assign(w: Selection, op: AssignVariable, value: Array) -> Builtin:
    return assignment(w, w.resources.handle(w, op.variable), op.variable, value)


@emits(HashLookup)
def emit_lookup(w: Selection, op: HashLookup, keys: Array, default: Array) -> Builtin:
    return Builtin("HASHTABLE_FIND", [w.resources.handle(w, op.table), keys, default])
