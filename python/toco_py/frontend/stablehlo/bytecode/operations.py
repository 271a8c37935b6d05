"""Operations and regions, as the bytecode holds them. A value is a number that is unique in its module."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from toco_py.frontend.stablehlo.bytecode.cursor import Cursor, damaged
from toco_py.frontend.stablehlo.bytecode.tables import Attribute, Tables, TensorType
from toco_py.frontend.stablehlo.bytecode.versions import OpKind

T = TypeVar("T")
MAX_LISTED = 1024  # integers in an attribute


class Operation:
    __slots__ = ("kind", "name", "operands", "results", "types", "regions", "location", "tables", "stored", "_named")

    def __init__(self, kind: OpKind, location: int, tables: Tables) -> None:
        self.kind, self.name, self.location, self.tables = kind, kind.name, location, tables
        self.operands: Sequence[int] = ()
        self.results: Sequence[int] = ()
        self.types: Sequence[int] = ()
        self.regions: Sequence[Region] = ()
        self.stored: tuple[int | None, Cursor | None] = (None, None)  # the attribute dictionary, and the properties
        self._named: dict[str, int] | None = None

    def result_type(self, index: int = 0) -> TensorType:
        return self.tables.tensor_type(self.types[index])

    def attribute(self, name: str) -> Attribute:
        """None if there is no such attribute."""
        if self._named is None:
            dictionary, properties = self.stored
            self._named = {} if dictionary is None else self.tables.dictionary(dictionary)
            if properties is not None:
                cursor = Cursor(properties.data, properties.at, properties.end)
                self._named.update({key: cursor.varint() for key in self.kind.properties})
        index = self._named.get(name)
        return None if index is None else self.tables.attribute(index)

    def get(self, name: str, kind: type[T]) -> T:
        value = self.attribute(name)
        if not isinstance(value, kind):
            raise damaged(f"the attribute {name!r} is missing or of the wrong kind")
        return value

    def integer(self, name: str) -> int:
        return self.get(name, int)

    def integers(self, name: str) -> list[int]:
        """In row-major order. Empty if this version of the op has no such attribute."""
        value = self.attribute(name)
        if value is None:
            return []
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "biu" or value.size > MAX_LISTED:
            raise damaged(f"the attribute {name!r} is not a short list of integers")
        numbers: list[int] = value.ravel().tolist()
        return numbers


class Region(NamedTuple):
    """StableHLO's regions have one block each."""

    parameters: Sequence[int]
    parameter_types: Sequence[int]
    operations: Sequence[Operation]  # without the closing `return`
    results: Sequence[int]

    def walk(self) -> Iterator[Operation]:
        for operation in self.operations:
            yield operation
            for region in operation.regions:
                yield from region.walk()

    def captures(self) -> set[int]:
        """The values that it reads from the regions around it."""
        read, defined = set(self.results), set(self.parameters)
        for operation in self.walk():
            read.update(operation.operands, *(region.results for region in operation.regions))
            defined.update(operation.results, *(region.parameters for region in operation.regions))
        return read - defined


class Module(NamedTuple):
    functions: dict[str, Region]
    producers: dict[int, Operation]  # of each value that is not a parameter
    tables: Tables
    producer_name: str  # such as "StableHLO_v1.15.0"
