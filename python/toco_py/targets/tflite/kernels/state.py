"""Variables and hash tables. One subgraph fills them all, the first time that any part of the model needs one."""

from __future__ import annotations

from toco_py.ir import dtypes
from toco_py.ir.model import Array, Graph
from toco_py.ops.indexing import HashLookup, HashTable
from toco_py.ops.state import AssignVariable, ReadVariable, Variable
from toco_py.targets.tflite.subgraph import Subgraph
from toco_py.targets.tflite.table import Builtin, emits
from toco_py.targets.tflite.writer import RESOURCE, tensor_type


class Resources:
    """Those of one file."""

    def __init__(self, w: Subgraph) -> None:
        self.initializer_index, self.initializer = w.model.add_subgraph(Graph([], [], []), "initialize")
        self.numbers: dict[Variable | HashTable, int] = {}
        self.handles: dict[Subgraph, dict[Variable | HashTable, Array]] = {}

    def handle(self, w: Subgraph, resource: Variable | HashTable) -> Array:
        if resource not in self.numbers:
            self.numbers[resource] = len(self.numbers)
            handle = self._open(self.initializer, resource)
            if isinstance(resource, Variable):
                self.initializer.add(_assignment(self.initializer, handle, resource, resource.initial))
            else:
                self.initializer.add(Builtin("HASHTABLE_IMPORT", [handle, resource.keys, resource.values]))
        if w not in self.handles:
            self.handles[w] = {}
            w.add(Builtin("CALL_ONCE", [], "CallOnceOptions", init_subgraph_index=self.initializer_index))
        if resource not in self.handles[w]:
            self.handles[w][resource] = self._open(w, resource)
        return self.handles[w][resource]

    def _open(self, w: Subgraph, resource: Variable | HashTable) -> Array:
        if isinstance(resource, Variable):
            builtin = Builtin("VAR_HANDLE", [], "VarHandleOptions", container="", shared_name=resource.name)
            return w.add(builtin, Array(RESOURCE, (), name=resource.name))
        # The runtime numbers variables from 0, and keeps them in one map with the tables.
        options = {
            "table_id": dtypes.INT32_MAX - self.numbers[resource],
            "key_dtype": tensor_type(resource.keys.dtype),
            "value_dtype": tensor_type(resource.values.dtype),
        }
        return w.add(Builtin("HASHTABLE", [], "HashtableOptions", **options), Array(RESOURCE, (1,), name="table"))


def _handle(w: Subgraph, resource: Variable | HashTable) -> Array:
    if Resources not in w.model.shared:
        w.model.shared[Resources] = Resources(w)
    return w.model.shared[Resources].handle(w, resource)


def _holds_numbers(op: ReadVariable | AssignVariable, *inputs: Array) -> bool:
    return op.variable.initial.dtype != dtypes.string


@emits(ReadVariable, accepts=_holds_numbers)
def emit_read(w: Subgraph, op: ReadVariable) -> Builtin:
    read = Builtin("READ_VARIABLE", [_handle(w, op.variable)])
    if None not in op.variable.shape:
        return read
    # The kernel takes the shape from the variable only for an output that is declared without one.
    dtype, stored = op.variable.initial.dtype, _stored_dtype(op.variable)
    value = w.add(read, Array(stored, ()))
    if stored != dtype:
        value = w.add(Builtin("BITCAST", [value]), Array(dtype, ()))
    return Builtin("RESHAPE", [value, w.shape(value, len(op.variable.shape))])


@emits(AssignVariable, accepts=_holds_numbers)
def emit_assign(w: Subgraph, op: AssignVariable, value: Array) -> Builtin:
    return _assignment(w, _handle(w, op.variable), op.variable, value)


def _assignment(w: Subgraph, handle: Array, variable: Variable, value: Array) -> Builtin:
    if (stored := _stored_dtype(variable)) != value.dtype:
        value = w.add(Builtin("BITCAST", [value]), Array(stored, value.shape))
    return Builtin("ASSIGN_VARIABLE", [handle, value])


def _stored_dtype(variable: Variable) -> dtypes.DType:
    """XNNPACK overwrites a float variable without resizing it, so one that changes its shape is kept as integers."""
    dtype = variable.initial.dtype
    as_bits = {dtypes.float32: dtypes.int32, dtypes.float16: dtypes.int16}
    return as_bits.get(dtype, dtype) if None in variable.shape else dtype


@emits(HashLookup)
def emit_lookup(w: Subgraph, op: HashLookup, keys: Array, default: Array) -> Builtin:
    return Builtin("HASHTABLE_FIND", [_handle(w, op.table), keys, default])
