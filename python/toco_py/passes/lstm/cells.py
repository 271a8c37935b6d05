"""Recognises one step of an LSTM in plain arithmetic, however its gates are split, ordered and biased."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from toco_py.ir.dtypes import float32
from toco_py.ir.model import Array, Operator
from toco_py.ops.activations import Sigmoid, Tanh
from toco_py.ops.elementwise import Add, Mul, Sub
from toco_py.ops.linear import Dense
from toco_py.ops.shapes import before_reshaping
from toco_py.ops.slicing import Concat, Slice

MAX_SEARCH_DEPTH = 8


class Affine(NamedTuple):
    """The sum of `source @ matrix` over the sources, plus the bias."""

    matrices: dict[Array, np.ndarray]
    bias: np.ndarray


class Cell(NamedTuple):
    """output = sigmoid(o) * tanh(state), where state = sigmoid(f) * previous + sigmoid(i) * tanh(g)."""

    output: Array
    state: Array
    previous: Array | None  # None if it is zero
    gates: tuple[Affine | None, ...]  # i, f, g and o. A first step may lack f

    @property
    def sources(self) -> list[Array]:
        return list(dict.fromkeys(x for gate in self.gates if gate for x in gate.matrices))


def match_cell(operator: Operator) -> Cell | None:
    """The cell whose output this operator makes."""
    if not isinstance(operator.op, Mul) or (y := operator.outputs[0]).dtype != float32 or not y.is_static or not y.rank:
        return None
    shown, squashed = _gated(y) or (None, None)
    tanh = squashed and squashed.made_by(Tanh)
    if not shown or not tanh:
        return None
    state = before_reshaping(tanh.inputs[0])
    total = state.made_by(Add)
    for old, new in (total.inputs, total.inputs[::-1]) if total else [(None, state)]:
        admitted, candidate = _gated(new) or (None, None)
        kept, previous = (old and _gated(old)) or (None, old)
        candidate_tanh = candidate and candidate.made_by(Tanh)
        if previous is not None and previous.splat == 0:
            kept = previous = None
        if not admitted or not candidate_tanh or (previous is not None and kept is None):
            continue
        totals = (admitted, kept, candidate_tanh.inputs[0], shown)
        gates = tuple(None if each is None else _affine(each) for each in totals)
        if all(each is None or (gate and _same_rows(each, y)) for each, gate in zip(totals, gates)):
            return Cell(y, state, previous and before_reshaping(previous), gates)
    return None


def _same_rows(x: Array, y: Array) -> bool:
    return x.size == y.size and x.shape[-1:] == y.shape[-1:]


def _gated(y: Array) -> tuple[Array, Array] | None:
    """For y = sigmoid(z) * x, without broadcasting: z and x."""
    product = before_reshaping(y).made_by(Mul)
    for gate, x in (product.inputs, product.inputs[::-1]) if product else ():
        if (sigmoid := gate.made_by(Sigmoid)) and _same_rows(gate, y) and _same_rows(x, y):
            return sigmoid.inputs[0], x
    return None


def _affine(y: Array, depth: int = MAX_SEARCH_DEPTH) -> Affine | None:
    """Each row of y, as a function of the same row of what dense layers read."""
    if y.constant:
        rows = y.value.reshape(-1, y.static_shape[-1] if y.rank else 1)
        return Affine({}, rows[0]) if (rows == rows[0]).all() else None
    made = before_reshaping(y)
    producer = made.made_by((Dense, Slice, Add, Sub))
    if producer is None or not depth or not made.is_static or not _same_rows(made, y):
        return None
    x, *others = producer.inputs
    if isinstance(producer.op, Dense):
        return _dense(x, *others) if all(each.constant for each in others) else None
    if isinstance(producer.op, Slice):
        whole = _affine(x, depth - 1) if x.shape[:-1] == made.shape[:-1] and others[0].constant else None
        if whole is None:
            return None
        columns = slice(start := others[0].value[-1], start + made.static_shape[-1])
        return Affine({source: matrix[:, columns] for source, matrix in whole.matrices.items()}, whole.bias[columns])
    first, second = (
        _affine(each, depth - 1) if each.constant or each.size == y.size else None for each in producer.inputs
    )
    if first is None or second is None:
        return None
    sign, matrices = 1 if isinstance(producer.op, Add) else -1, dict(first.matrices)
    for source, matrix in second.matrices.items():
        matrices[source] = matrices.get(source, 0) + sign * matrix
    return Affine(matrices, first.bias + sign * second.bias)


def _dense(x: Array, weights: Array, bias: Array) -> Affine:
    """The input and the last output are often concatenated, for one product."""
    joined = x.made_by(Concat)
    parts = joined.inputs if joined and joined.op.axis == x.rank - 1 else [x]
    matrices: dict[Array, np.ndarray] = {}
    for part, matrix in zip(parts, np.split(weights.value, np.cumsum([each.static_shape[-1] for each in parts]))):
        if part.splat != 0:
            source = before_reshaping(part)
            matrices[source] = matrices.get(source, 0) + matrix
    return Affine(matrices, bias.value)
