"""TFLite's recurrent layers, which keep their state in variable tensors."""

from __future__ import annotations

import numpy as np

from toco_py.ir import dtypes
from toco_py.ir.constants import Constant
from toco_py.ir.model import Array, Type
from toco_py.ops.builder import Builder
from toco_py.ops.sequences import SequenceLstm, SequenceRnn, Svdf
from toco_py.ops.state import AssignVariable, Impure, ReadVariable, Stateful
from toco_py.targets.tflite.subgraph import Subgraph
from toco_py.targets.tflite.table import FLOAT, Builtin, emits, lowers

TANH = 4


def _state(w: Subgraph, initial: Array) -> Array:
    """A variable tensor that each call sets afresh. LiteRT neither folds SELECT nor runs it in place."""
    state, always = Array(*initial.type), Array(dtypes.bool_, (), Constant(np.array(True)))
    w.variables.add(state)
    return w.add(Builtin("SELECT_V2", [always, initial, initial]), state)


@emits(SequenceRnn, dtypes=FLOAT)
def sequence_rnn(w: Subgraph, op: SequenceRnn, *operands: Array) -> Builtin:
    inputs = [*operands[:4], _state(w, operands[4])]
    options = {"time_major": True, "fused_activation_function": TANH}
    return Builtin("UNIDIRECTIONAL_SEQUENCE_RNN", inputs, "SequenceRNNOptions", **options)


@emits(SequenceLstm, dtypes=FLOAT)
def sequence_lstm(w: Subgraph, op: SequenceLstm, *operands: Array) -> Builtin:
    slots = op.filled(operands)
    inputs = [*slots[:18], *(_state(w, initial) for initial in slots[18:])]
    options = {"time_major": True, "fused_activation_function": TANH}
    return Builtin("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, "UnidirectionalSequenceLSTMOptions", **options)


class RememberingSvdf(Stateful):
    """Svdf with its memory inside."""

    rank: int

    def infer(self, x: Array, features: Array, times: Array, bias: Array) -> Type:
        return x.dtype, (x.shape[0], bias.shape[0])

    def evaluate(self, *operands: np.ndarray) -> list[np.ndarray]:
        return Svdf(self.rank).evaluate(*operands)


@lowers(Svdf)
def keep_memory_inside(b: Builder, op: Svdf, *operands: Array) -> list[Array] | None:
    *others, memory = operands
    if memory.dtype != dtypes.float32 or not (read := memory.made_by(ReadVariable)):
        return None
    variable = read.op.variable
    return [
        b.emit(RememberingSvdf(variable, op.rank), *others),
        *Builder.place(b, _MemoryInside(), [memory], [memory.type]),
    ]


class _MemoryInside(Impure):
    """Stands for the next memory of a RememberingSvdf, whose only reader is an assignment."""

    def infer(self, memory: Array) -> Type:
        return memory.type

    def evaluate(self, memory: np.ndarray) -> np.ndarray:
        return memory


@lowers(AssignVariable)
def drop_assignment_of_memory(b: Builder, op: AssignVariable, value: Array) -> list[Array] | None:
    return [] if value.made_by(_MemoryInside) else None


@emits(RememberingSvdf)
def svdf(w: Subgraph, op: RememberingSvdf, x: Array, features: Array, times: Array, bias: Array) -> Builtin:
    memory = Array(x.dtype, (x.shape[0], times.size))
    w.variables.add(memory)
    return Builtin("SVDF", [x, features, times, bias, memory], "SVDFOptions", rank=op.rank)
