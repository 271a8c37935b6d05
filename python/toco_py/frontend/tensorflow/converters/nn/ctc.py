"""CTC decoders."""

from __future__ import annotations

from collections.abc import Sequence

from toco_py.decompositions.ctc import sparse_labels
from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.converters.limits import bounded_count
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ops import reductions, sequences
from toco_py.ops.builder import Builder


@converts("CTCGreedyDecoder")
def ConvertCTCGreedyDecoderOperator(b: Builder, node: Node, logits: Array, lengths: Array) -> Sequence[Array]:
    sequences.check_ctc_operands(logits, lengths)
    blank = node.attr("blank_index")
    labels = b.swap_last_axes(b.emit(reductions.ArgMax(2, dtypes.int32), logits))
    running = b.range(0, b.dim(logits, 0)) < b.expand_dims(lengths, 1)
    kept = running & b.not_equal(labels, blank if blank >= 0 else b.dim(logits, 2) + blank)
    cost = -b.sum(b.select(running, b.swap_last_axes(b.max(logits, [2])), 0), [1], True)
    return [*sparse_labels(b, labels, kept, node.attr("merge_repeated")), cost]


@converts("CTCBeamSearchDecoder")
def ConvertCTCBeamSearchDecoderOperator(b: Builder, node: Node, logits: Array, lengths: Array) -> Sequence[Array]:
    search = sequences.CtcBeamSearch(
        bounded_count(node, "beam_width"), node.attr("top_paths"), node.attr("merge_repeated")
    )
    return b.apply(search, [logits, lengths])
