"""Beam search as TOCO's custom operator, for a runtime that registers it. By default it is a loop of builtin ones."""

from __future__ import annotations

from collections.abc import Sequence

from toco_py.decompositions import decompose
from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ops.sequences import CtcBeamSearch
from toco_py.passes.legalize import Legalizer
from toco_py.targets.tflite.subgraph import Subgraph
from toco_py.targets.tflite.table import FLOAT, Builtin, custom, emits, lowers


@lowers(CtcBeamSearch)
def as_builtin_loop(b: Legalizer, op: CtcBeamSearch, logits: Array, lengths: Array) -> Sequence[Array] | None:
    return None if b.options.allow_custom_ops else decompose(b, op, logits, lengths)


@emits(CtcBeamSearch, dtypes=FLOAT)
def beam_search(w: Subgraph, op: CtcBeamSearch, logits: Array, lengths: Array) -> None:
    from flatbuffers import flexbuffers

    *paths, scores = w.operator.outputs
    narrow = [Array(dtypes.int32, x.shape) for x in paths]  # the custom kernel writes int32
    options = bytes(flexbuffers.Dumps(op.attributes()))
    w.add(custom("CTC_BEAM_SEARCH_DECODER", [logits, lengths], options), *narrow, scores)
    for found, result in zip(narrow, paths):
        w.add(Builtin("CAST", [found]), result)
