"""Operations and regions, as the bytecode holds them. A value is a number that is unique in its module."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from toco_py.errors import Unsupported
from toco_py.frontend.stablehlo.bytecode.cursor import Cursor, damaged
from toco_py.frontend.stablehlo.bytecode.tables import Attribute, Tables, TensorType
from toco_py.frontend.stablehlo.bytecode.versions import OpKind

T = TypeVar("T")
MAX_LISTED = 1024  # integers in an attribute
MAX_CALL_DEPTH = 64  # of functions and regions
MAX_OPERATIONS = 1_000_000  # once every call is inlined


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

    @property
    def target(self) -> str | None:
        """The name of a composite or a custom call, as the converter map has it."""
        key = {"composite": "name", "custom_call": "call_target_name"}.get(self.name)
        return key and "@" + self.get(key, str)

    @property
    def callee(self) -> str | None:
        """The function that a call or a composite stands for."""
        key = {"call": "callee", "composite": "decomposition"}.get(self.name)
        return key and self.get(key, str)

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


class Module:
    def __init__(
        self,
        functions: dict[str, Region],
        producers: dict[int, Operation],
        types: dict[int, int],
        tables: Tables,
        producer_name: str,
    ) -> None:
        self.functions, self._types, self.tables = functions, types, tables
        self.producers = producers  # of each value that is not a parameter
        self.producer_name = producer_name  # such as "StableHLO_v1.15.0"
        self._sizes: dict[str, int] = {}

    def function(self, name: str) -> Region:
        if name not in self.functions:
            raise damaged(f"it has no function {name!r:.80}")
        return self.functions[name]

    def walk(self) -> Iterator[Operation]:
        """With the operations of each function once."""
        for function in self.functions.values():
            yield from function.walk()

    def type_of(self, value: int) -> TensorType:
        return self.tables.tensor_type(self._types[value])

    def inlined_size(self, function: Region, depth: int = 0) -> int:
        """The number of its operations, with those of a function for each call."""
        if depth > MAX_CALL_DEPTH:
            raise Unsupported(f"functions nest more than {MAX_CALL_DEPTH} deep, or one calls itself")
        callees = [operation.callee for operation in function.walk()]
        for name in filter(None, callees):
            if name not in self._sizes:
                self._sizes[name] = self.inlined_size(self.function(name), depth + 1)
        return len(callees) + sum(self._sizes[name] for name in callees if name)
