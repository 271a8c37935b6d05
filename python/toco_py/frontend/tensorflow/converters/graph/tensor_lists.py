"""TensorArrays, whose contents travel along their flow edges, and TensorLists."""

from __future__ import annotations

from collections.abc import Sequence

from toco_py.errors import Unsupported
from toco_py.frontend.tensorflow.control_flow.encoded_ragged import EncodedRows
from toco_py.frontend.tensorflow.control_flow.tensor_list import TensorList
from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.files.tensors import VARIANT
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.frontend.tensorflow.graph.values import Handle, Value
from toco_py.ir.dtypes import int32
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.operands import require


class TensorArray(Handle):
    """The handle of a TensorArray. Its contents are in the flow value, or else it is still empty."""

    def __init__(self, empty: TensorList) -> None:
        self.empty = empty

    def __repr__(self) -> str:
        return "a TensorArray"

    def contents(self, flow: Value) -> TensorList:
        return flow if isinstance(flow, TensorList) else self.empty


def _versions(op: str) -> tuple[str, ...]:
    return op, f"{op}V2", f"{op}V3"


def _attribute_shape(b: Builder, node: Node, name: str, before: Sequence[int] = ()) -> Array | None:
    shape = node.shape_attr(name)
    return None if shape is None else b.vector([*before, *(-1 if size is None else size for size in shape)])


def _operand_shape(b: Builder, shape: Array) -> Array | None:
    return b.vector(shape) if shape.rank and shape.is_static else None  # a scalar -1 is an unknown rank


def _count(b: Builder, size: Array) -> Array:
    require((size.splat or 0) >= 0, "the size must not be negative")
    return b.reshape(b.vector(size), [])


@converts(*_versions("TensorArray"))
def ConvertTensorArrayOperator(b: Builder, node: Node, size: Array) -> Sequence[Value]:
    empty = TensorList(node.dtype("dtype"), _count(b, size), _attribute_shape(b, node, "element_shape"))
    empty.grows = node.attr("dynamic_size", False)
    empty.origin = empty
    return TensorArray(empty), empty


@converts(*_versions("TensorArrayWrite"))
def ConvertTensorArrayWriteOperator(
    b: Builder, node: Node, handle: TensorArray, index: Array, value: Array, flow: Value
) -> TensorList:
    return handle.contents(flow).written(b, index, value, handle.empty.grows)


@converts(*_versions("TensorArrayRead"))
def ConvertTensorArrayReadOperator(b: Builder, node: Node, handle: TensorArray, index: Array, flow: Value) -> Array:
    return handle.contents(flow).read(b, index)


@converts(*_versions("TensorArrayScatter"))
def ConvertTensorArrayScatterOperator(
    b: Builder, node: Node, handle: TensorArray, indices: Array, value: Array, flow: Value
) -> TensorList:
    return handle.contents(flow).scattered(b, indices, value, handle.empty.grows)


@converts("TensorArrayUnpack")
def ConvertTensorArrayUnpackOperator(
    b: Builder, node: Node, handle: TensorArray, value: Array, flow: Value
) -> TensorList:
    return handle.contents(flow).scattered(b, b.range(0, b.dim(value, 0)), value, handle.empty.grows)


@converts(*_versions("TensorArrayGather"))
def ConvertTensorArrayGatherOperator(b: Builder, node: Node, handle: TensorArray, indices: Array, flow: Value) -> Array:
    return handle.contents(flow).stacked(b, indices, _attribute_shape(b, node, "element_shape"))


@converts("TensorArrayPack")
def ConvertTensorArrayPackOperator(b: Builder, node: Node, handle: TensorArray, flow: Value) -> Array:
    return handle.contents(flow).stacked(b, hint=_attribute_shape(b, node, "element_shape"))


@converts(*_versions("TensorArrayConcat"))
def ConvertTensorArrayConcatOperator(b: Builder, node: Node, handle: TensorArray, flow: Value) -> Sequence[Array]:
    return handle.contents(flow).concatenated(b, _attribute_shape(b, node, "element_shape_except0", [0]))


@converts(*_versions("TensorArraySplit"))
def ConvertTensorArraySplitOperator(
    b: Builder, node: Node, handle: TensorArray, value: Array, lengths: Array, flow: Value
) -> TensorList:
    return handle.contents(flow).split(b, value, lengths)


@converts(*_versions("TensorArraySize"))
def ConvertTensorArraySizeOperator(b: Builder, node: Node, handle: TensorArray, flow: Value) -> Array:
    return handle.contents(flow).length(b)


@converts(*_versions("TensorArrayClose"))
def ConvertTensorArrayCloseOperator(b: Builder, node: Node, handle: TensorArray) -> Sequence[Array]:
    return []


def _new_list(b: Builder, node: Node, shape: Array, count: Array | None = None) -> TensorList:
    size = b.constant(0, int32) if count is None else _count(b, count)
    return TensorList(node.dtype("element_dtype"), size, _operand_shape(b, shape))


@converts("TensorListReserve")
def ConvertTensorListReserveOperator(b: Builder, node: Node, shape: Array, count: Array) -> TensorList | EncodedRows:
    return EncodedRows(_count(b, count)) if node.attr("element_dtype") == VARIANT else _new_list(b, node, shape, count)


@converts("EmptyTensorList")
def ConvertEmptyTensorListOperator(b: Builder, node: Node, shape: Array, max_count: Array) -> TensorList:
    return _new_list(b, node, shape)


@converts("TensorListFromTensor")
def ConvertTensorListFromTensorOperator(
    b: Builder, node: Node, value: Array | EncodedRows, shape: Array
) -> TensorList | EncodedRows:
    return value if isinstance(value, EncodedRows) else _new_list(b, node, shape).holding(b, value)


@converts("TensorListScatter", "TensorListScatterV2")
def ConvertTensorListScatterOperator(
    b: Builder, node: Node, value: Array, indices: Array, shape: Array, count: Array | None = None
) -> TensorList:
    return _new_list(b, node, shape, count and b.maximum(count, 0)).scattered(b, indices, value, grows=True)


@converts("TensorListScatterIntoExistingList")
def ConvertTensorListScatterIntoOperator(
    b: Builder, node: Node, items: TensorList, value: Array, indices: Array
) -> TensorList:
    return items.scattered(b, indices, value, grows=True)


@converts("TensorListSplit")
def ConvertTensorListSplitOperator(b: Builder, node: Node, value: Array, shape: Array, lengths: Array) -> TensorList:
    return _new_list(b, node, shape).split(b, value, lengths)


@converts("TensorListGetItem")
def ConvertTensorListGetItemOperator(
    b: Builder, node: Node, items: TensorList | EncodedRows, index: Array, shape: Array | None = None
) -> Value:
    return items.read(b, index, shape and _operand_shape(b, shape))


@converts("TensorListSetItem")
def ConvertTensorListSetItemOperator(
    b: Builder, node: Node, items: TensorList | EncodedRows, index: Array, value: Array
) -> Value:
    return items.written(b, index, value, node.attr("resize_if_index_out_of_bounds", False))


@converts("TensorListPushBack")
def ConvertTensorListPushBackOperator(b: Builder, node: Node, items: TensorList, value: Array) -> TensorList:
    return items.joined(b, items.holding(b, b.expand_dims(value, 0)))


@converts("TensorListPopBack")
def ConvertTensorListPopBackOperator(
    b: Builder, node: Node, items: TensorList, shape: Array | None = None
) -> Sequence[Value]:
    last = items.length(b) - 1
    return items.resized(b, last), items.read(b, last, shape and _operand_shape(b, shape))


@converts("TensorListStack")
def ConvertTensorListStackOperator(
    b: Builder, node: Node, items: TensorList | EncodedRows, shape: Array | None = None
) -> Value:
    return items.stacked(b, hint=shape and _operand_shape(b, shape))


@converts("TensorListGather")
def ConvertTensorListGatherOperator(
    b: Builder, node: Node, items: TensorList, indices: Array, shape: Array | None = None
) -> Array:
    return items.stacked(b, indices, shape and _operand_shape(b, shape))


@converts("TensorListConcat", "TensorListConcatV2")
def ConvertTensorListConcatOperator(
    b: Builder, node: Node, items: TensorList, shape: Array | None = None, leading_sizes: Array | None = None
) -> Sequence[Array]:
    hint = _operand_shape(b, shape) if shape else _attribute_shape(b, node, "element_shape")
    joined, lengths = items.concatenated(b, hint)
    if leading_sizes and leading_sizes.size != 0 and (lengths.splat is None or leading_sizes.splat != lengths.splat):
        raise Unsupported("leading_dims gives unwritten elements sizes of their own; write every element instead")
    return joined, lengths


@converts("TensorListConcatLists")
def ConvertTensorListConcatListsOperator(b: Builder, node: Node, first: TensorList, second: TensorList) -> TensorList:
    return first.joined(b, second)


@converts("TensorListLength")
def ConvertTensorListLengthOperator(b: Builder, node: Node, items: TensorList) -> Array:
    return items.length(b)


@converts("TensorListResize")
def ConvertTensorListResizeOperator(b: Builder, node: Node, items: TensorList, count: Array) -> TensorList:
    return items.resized(b, _count(b, count))


@converts("TensorListElementShape")
def ConvertTensorListElementShapeOperator(b: Builder, node: Node, items: TensorList) -> Array:
    return b.cast(items.declared or -1, node.dtype("shape_type"))
