"""Ragged tensors that are packed into variants, as tf.map_fn packs the rows that it takes and gives."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from toco_py.errors import Unsupported
from toco_py.frontend.tensorflow.control_flow.tensor_list import TensorList
from toco_py.frontend.tensorflow.graph.values import Composite, SizeLookup, Value
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.operands import require


class EncodedRagged(Composite):
    """A scalar variant. Its `parts` are the row lengths of each ragged axis, and then the flat values."""

    def __init__(self, parts: Sequence[Array]) -> None:
        self.parts = parts

    def __repr__(self) -> str:
        return "a ragged tensor in a variant"

    def form(self) -> object:
        return EncodedRagged, [(x.dtype, x.rank) for x in self.parts]

    def arrays(self) -> list[Array]:
        return list(self.parts)

    def with_arrays(self, arrays: Iterator[Array]) -> EncodedRagged:
        return EncodedRagged([next(arrays) for _ in self.parts])

    def widened(self, b: Builder, other: Value, sizes: SizeLookup) -> EncodedRagged:
        return self


class EncodedRows(Composite):
    """A vector or a list of such variants, with one list for each of their parts. Unwritten, it has only a `count`."""

    def __init__(self, count: Array, lists: Sequence[TensorList] = ()) -> None:
        self.count, self.lists = count, lists

    def __repr__(self) -> str:
        return "a list of variants"

    def form(self) -> object:
        return EncodedRows, [items.form() for items in self.lists]

    def arrays(self) -> list[Array]:
        return [x for items in self.lists for x in items.arrays()] or [self.count]

    def with_arrays(self, arrays: Iterator[Array]) -> EncodedRows:
        if not self.lists:
            return EncodedRows(next(arrays))
        return EncodedRows(self.count, [items.with_arrays(arrays) for items in self.lists])

    def widened(self, b: Builder, other: Value, sizes: SizeLookup) -> EncodedRows:
        if not isinstance(other, EncodedRows) or not other.lists:
            return self
        pairs = zip(self._lists_for(other.lists), other.lists)
        return EncodedRows(self.count, [items.widened(b, others, sizes) for items, others in pairs])

    def _lists_for(self, parts: Sequence[Array | TensorList]) -> Sequence[TensorList]:
        require(len(self.lists) in (0, len(parts)), "the ragged tensors of one list must have the same ragged rank")
        return self.lists or [TensorList(part.dtype, self.count, None) for part in parts]

    def shape(self, b: Builder) -> Array:
        return b.vector([self.lists[0].length(b) if self.lists else self.count])

    def written(self, b: Builder, index: Array, value: Value, grows: bool) -> EncodedRows:
        if not isinstance(value, EncodedRagged):
            raise Unsupported(f"a list of variants can hold only ragged tensors, not {value}")
        pairs = zip(self._lists_for(value.parts), value.parts)
        return EncodedRows(self.count, [items.written(b, index, part, grows) for items, part in pairs])

    def read(self, b: Builder, index: Array, hint: Array | None = None) -> EncodedRagged:
        require(self.lists, "the list is read before it is written")
        return EncodedRagged([items.read(b, index) for items in self.lists])

    def stacked(self, b: Builder, hint: Array | None = None) -> EncodedRows:
        return self
