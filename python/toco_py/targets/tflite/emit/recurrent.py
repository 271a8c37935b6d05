"""TFLite's recurrent layers, which keep their state in variable tensors."""

from __future__ import annotations

import numpy as np

from toco_py.ir import dtypes
from toco_py.ir.constants import Constant
from toco_py.ir.model import Array, Type
from toco_py.ops.sequences import SequenceLstm, SequenceRnn, Svdf
from toco_py.ops.state import Stateful
from toco_py.targets.tflite.builtin import Builtin
from toco_py.targets.tflite.emit.registry import FLOAT, emits
from toco_py.targets.tflite.emit.selection import Selection

TANH = 4


def _state(w: Selection, initial: Array) -> Array:
    """A variable tensor that each call sets afresh. LiteRT neither folds SELECT nor runs it in place."""
    state, always = Array(*initial.type), Array(dtypes.bool_, (), Constant(np.array(True)))
    w.variables |= {state}
    return w.add(Builtin("SELECT_V2", [always, initial, initial]), state)


@emits(SequenceRnn, dtypes=FLOAT)
def sequence_rnn(w: Selection, op: SequenceRnn, *operands: Array) -> Builtin:
    inputs = [*operands[:4], _state(w, operands[4])]
    options = {"time_major": True, "fused_activation_function": TANH}
    return Builtin("UNIDIRECTIONAL_SEQUENCE_RNN", inputs, "SequenceRNNOptions", **options)


@emits(SequenceLstm, dtypes=FLOAT)
def sequence_lstm(w: Selection, op: SequenceLstm, *operands: Array) -> Builtin:
    slots = op.filled(operands)
    inputs = [*slots[:18], *(_state(w, initial) for initial in slots[18:] if initial)]
    options = {"time_major": True, "fused_activation_function": TANH}
    return Builtin("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, "UnidirectionalSequenceLSTMOptions", **options)


class RememberingSvdf(Stateful):
    """Svdf with its memory inside."""

    rank: int

    def infer(self, x: Array, features: Array, times: Array, bias: Array) -> Type:
        return x.dtype, (x.shape[0], bias.shape[0])

    def evaluate(self, *operands: np.ndarray) -> list[np.ndarray]:
        return Svdf(self.rank).evaluate(*operands)


@emits(RememberingSvdf)
def svdf(w: Selection, op: RememberingSvdf, x: Array, features: Array, times: Array, bias: Array) -> Builtin:
    memory = Array(x.dtype, (x.shape[0], times.size))
    w.variables |= {memory}
    return Builtin("SVDF", [x, features, times, bias, memory], "SVDFOptions", rank=op.rank)
