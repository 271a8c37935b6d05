"""Packing ragged tensors into variants, and unpacking them."""

from __future__ import annotations

from collections.abc import Sequence

from toco_py.decompositions.ragged import row_lengths, row_splits
from toco_py.frontend.tensorflow.control_flow.encoded_ragged import EncodedRagged, EncodedRows
from toco_py.frontend.tensorflow.control_flow.tensor_list import TensorList
from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.ir.dtypes import int32
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.operands import require


@converts("RaggedTensorToVariant")
def ConvertRaggedToVariantOperator(b: Builder, node: Node, *inputs: Array) -> EncodedRagged | EncodedRows:
    levels, values = [b.vector(splits) for splits in inputs[:-1]], inputs[-1]
    parts = [*(row_lengths(b, splits) for splits in levels), values]
    if not node.attr("batched_input"):
        return EncodedRagged(parts)
    count = b.array(b.dim(parts[0], 0), int32)
    if not levels:
        return EncodedRows(count, [TensorList(values.dtype, count, None).holding(b, values)])
    bounds = levels[:1]  # where each outermost row starts, in each of the parts after the first
    for splits in levels[1:]:
        bounds.append(b.gather(splits, bounds[-1]))
    pairs = zip(parts[1:], bounds)
    return EncodedRows(count, [TensorList(x.dtype, count, None).split(b, x, row_lengths(b, at)) for x, at in pairs])


@converts("RaggedTensorFromVariant")
def ConvertRaggedFromVariantOperator(b: Builder, node: Node, encoded: EncodedRagged | EncodedRows) -> Sequence[Array]:
    rank = node.attr("output_ragged_rank")
    if isinstance(encoded, EncodedRagged):
        parts = encoded.parts
    elif rank == 0:
        parts = [items.stacked(b) for items in encoded.lists]
    else:
        joined = [items.concatenated(b) for items in encoded.lists]
        parts = [joined[0][1], *(part for part, _ in joined)]
    require(len(parts) == rank + 1, f"the variant does not hold a tensor of ragged rank {rank}")
    return [*(b.cast(row_splits(b, b.vector(lengths)), node.dtype("Tsplits")) for lengths in parts[:-1]), parts[-1]]
