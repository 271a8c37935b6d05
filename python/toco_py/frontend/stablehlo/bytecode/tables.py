"""A module's strings, types and attributes. An entry is decoded when it is first read."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from toco_py.errors import Unsupported
from toco_py.frontend.stablehlo.bytecode.cursor import Cursor, damaged
from toco_py.ir import dtypes
from toco_py.ir.dtypes import DType

T = TypeVar("T")
Attribute: TypeAlias = "int | float | str | np.ndarray | list[Attribute] | dict[str, Attribute] | None"

MAX_DEPTH = 32  # of attributes inside attributes
MAX_RANK = 32
MAX_NAME_LENGTH = 200  # of a location in a message
MAX_PATH_LENGTH = 400
LIBRARY_FOLDERS = frozenset(["site-packages", "dist-packages"])

VHLO_ELEMENT_TYPES = {
    0: "bool", 3: "float16", 4: "float32", 5: "float64", 9: "int64", 11: "int8", 12: "int16", 13: "int32", 14: "int64",
    16: "uint8", 17: "uint16", 18: "uint32", 19: "uint64",
}  # fmt: skip
VHLO_REFUSED_TYPES = {
    "an 8-bit float": (6, 7, 27, 28, 29, 35, 36, 40),
    "a float of 4 or 6 bits": (37, 38, 39),
    "an integer of 2 or 4 bits": (10, 15, 31, 32),
    "a quantised type": (24, 30),
    "a tuple": (23,),
    "a tensor of unknown rank": (25,),
}
VHLO_COMPLEX, VHLO_BFLOAT16, VHLO_TENSOR, VHLO_BOUNDED_TENSOR, VHLO_TOKEN = 1, 2, 20, 21, 22

VHLO_ARRAY, VHLO_DICTIONARY, VHLO_FLOAT, VHLO_INTEGER, VHLO_STRING, VHLO_ELEMENTS = 1, 6, 8, 9, 14, 15
VHLO_ENUMS = frozenset([2, 3, 4, 5, 7, 11, 12, 13, 16])  # booleans too
BUILTIN_DICTIONARY, BUILTIN_STRING = 1, 2
CALL_SITE, FILE_LINE, FUSED, FUSED_WITH_METADATA, NAMED, FILE_RANGE = 10, 11, 12, 13, 14, 22


class TensorType(NamedTuple):
    dtype: DType
    shape: tuple[int | None, ...]  # None is an open size


class Location(NamedTuple):
    name: str = ""  # JAX's name for an operation
    line: str = ""  # the innermost "file:line" of its traceback
    own_line: str = ""  # the innermost that is outside the installed libraries


TOKEN = TensorType(dtypes.bool_, (0,))  # orders effects, and holds nothing


def entry(table: Sequence[T], index: int) -> T:
    if index >= len(table):
        raise damaged("an index is outside its table")
    return table[index]


class Tables:
    def __init__(self, strings: list[str], dialects: list[str], offsets: Cursor, encodings: Cursor) -> None:
        self._strings, self._data = strings, encodings.data
        attribute_count, type_count = offsets.count(), offsets.count()
        spans: list[tuple[str, int, int]] = []  # the dialect, or "" for an entry stored as text; start; end
        start = encodings.at
        while len(spans) < attribute_count + type_count:
            dialect = entry(dialects, offsets.varint())
            for size in offsets.varints():
                end = start + (size >> 1)
                spans.append((dialect if size & 1 else "", start, end))
                start = end
        if start > encodings.end:
            raise damaged("its attributes end too early")
        self._attribute_spans, self._type_spans = spans[:attribute_count], spans[attribute_count:]
        self._attributes: dict[int, Attribute] = {}
        self._types: dict[int, TensorType] = {}
        self._locations: dict[int, Location] = {}

    def _open(self, spans: list[tuple[str, int, int]], index: int) -> tuple[str, int, Cursor]:
        dialect, start, end = entry(spans, index)
        cursor = Cursor(self._data, start, end)
        return dialect, cursor.varint() if dialect else -1, cursor

    def tensor_type(self, index: int) -> TensorType:
        found = self._types.get(index)
        if found is None:
            found = self._types[index] = self._read_tensor_type(index)
        return found

    def _read_tensor_type(self, index: int) -> TensorType:
        dialect, code, cursor = self._open(self._type_spans, index)
        if dialect == "vhlo" and code == VHLO_TOKEN:
            return TOKEN
        if dialect != "vhlo" or code not in (VHLO_TENSOR, VHLO_BOUNDED_TENSOR):
            raise _unknown_type(dialect, code)
        if code == VHLO_BOUNDED_TENSOR:
            cursor.varint()
        rank = cursor.count()
        if rank > MAX_RANK:
            raise Unsupported(f"a tensor has rank {rank}; the limit is {MAX_RANK}")
        sizes = [cursor.signed() for _ in range(rank)]
        if math.prod(size for size in sizes if size > 0) > dtypes.INT32_MAX:
            raise Unsupported(f"a tensor is too large; the limit is {dtypes.INT32_MAX} elements")
        return TensorType(self._element_type(cursor.varint()), tuple([None if n < 0 else n for n in sizes]))

    def _element_type(self, index: int) -> DType:
        dialect, code, cursor = self._open(self._type_spans, index)
        if dialect == "vhlo":
            if code in VHLO_ELEMENT_TYPES:
                return np.dtype(VHLO_ELEMENT_TYPES[code])
            if code == VHLO_BFLOAT16:
                return dtypes.bfloat16()
            if code == VHLO_COMPLEX:
                part = VHLO_ELEMENT_TYPES.get(self._open(self._type_spans, cursor.varint())[1])
                return dtypes.complex128 if part == "float64" else dtypes.complex64
        raise _unknown_type(dialect, code)

    def attribute(self, index: int, depth: int = 0) -> Attribute:
        """None for the kinds that no converter reads. An enum is its number."""
        if index not in self._attributes:
            if depth > MAX_DEPTH:
                raise damaged(f"attributes nest more than {MAX_DEPTH} deep")
            self._attributes[index] = self._read_attribute(index, depth + 1)
        return self._attributes[index]

    def _read_attribute(self, index: int, depth: int) -> Attribute:
        dialect, code, cursor = self._open(self._attribute_spans, index)
        if (dialect, code) in (("vhlo", VHLO_STRING), ("builtin", BUILTIN_STRING)):
            return entry(self._strings, cursor.varint())
        if dialect != "vhlo":
            return None
        if code == VHLO_ELEMENTS:
            return _elements(self.tensor_type(cursor.varint()), cursor.blob().view())
        if code in (VHLO_INTEGER, VHLO_FLOAT):
            dtype = self._element_type(cursor.varint())
            bits = cursor.byte() if dtype.itemsize == 1 else cursor.signed()
            raw = (bits % (1 << 8 * dtype.itemsize)).to_bytes(dtype.itemsize, "little")
            number: float = np.frombuffer(raw, dtype).item()
            return number
        if code in VHLO_ENUMS:
            return cursor.varint()
        if code == VHLO_ARRAY:
            return [self.attribute(item, depth) for item in cursor.varints()]
        if code == VHLO_DICTIONARY:
            return {name: self.attribute(item, depth) for name, item in self._named(cursor, depth).items()}
        return None

    def dictionary(self, index: int) -> dict[str, int]:
        """The indices of an operation's attributes, by name."""
        dialect, code, cursor = self._open(self._attribute_spans, index)
        if (dialect, code) != ("builtin", BUILTIN_DICTIONARY):
            raise damaged("an operation's attributes are not a dictionary")
        return self._named(cursor, 0)

    def _named(self, cursor: Cursor, depth: int) -> dict[str, int]:
        return {self._text(cursor.varint(), depth): cursor.varint() for _ in range(cursor.count())}

    def _text(self, index: int, depth: int) -> str:
        text = self.attribute(index, depth)
        if not isinstance(text, str):
            raise damaged("a name is not a string")
        return text

    def location(self, index: int, depth: int = 0) -> Location:
        found = self._locations.get(index)
        if found is None:
            found = self._locations[index] = Location() if depth > MAX_DEPTH else self._read_location(index, depth + 1)
        return found

    def _read_location(self, index: int, depth: int) -> Location:
        dialect, code, cursor = self._open(self._attribute_spans, index)
        if dialect != "builtin":
            return Location()
        if code == NAMED:
            name, inner = self._text(cursor.varint(), 0)[-MAX_NAME_LENGTH:], self.location(cursor.varint(), depth)
            return inner if name.endswith(":") else Location(name, *inner[1:])  # "add:" only repeats the primitive
        if code == CALL_SITE:
            callee = self.location(cursor.varint(), depth)
            return callee if callee.own_line else Location(*callee[:2], self.location(cursor.varint(), depth).own_line)
        if code in (FUSED, FUSED_WITH_METADATA) and cursor.varint():
            return self.location(cursor.varint(), depth)
        if code in (FILE_LINE, FILE_RANGE):
            *folders, file = self._text(cursor.varint(), 0)[-MAX_PATH_LENGTH:].replace("\\", "/").split("/")
            line = f"{file}:{cursor.varint()}" if code == FILE_LINE or cursor.varint() else file
            return Location("", line, line if LIBRARY_FOLDERS.isdisjoint(folders) else "")
        return Location()


def _unknown_type(dialect: str, code: int) -> Unsupported:
    for name, codes in VHLO_REFUSED_TYPES.items():
        if dialect == "vhlo" and code in codes:
            return Unsupported(f"it uses {name}, which toco-py does not convert; export the model in a wider type")
    return Unsupported(f"it uses an unknown type (number {code} of the dialect {dialect!r:.40}); upgrade toco-py")


def _elements(kind: TensorType, raw: memoryview) -> np.ndarray:
    """A view of the module's bytes. One element stands for all, and booleans take a bit each."""
    shape = [size for size in kind.shape if size is not None]
    count, dtype = math.prod(shape), kind.dtype
    if len(shape) != len(kind.shape) or len(raw) % dtype.itemsize:
        raise damaged("a constant does not fit its type")
    values = np.frombuffer(raw, dtype)
    if dtype == dtypes.bool_:
        octets = np.frombuffer(raw, np.uint8)
        is_packed = len(raw) == (count + 7) // 8
        values = np.unpackbits(octets, count=count, bitorder="little") != 0 if is_packed else octets != 0
    if len(values) == count:
        return values.reshape(shape)
    if len(values) != 1:
        raise damaged("a constant does not fit its type")
    return np.broadcast_to(values.reshape(()), shape)
