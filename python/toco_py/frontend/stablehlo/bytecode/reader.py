"""Reads the sections of a module, in bytecode versions 0 to 6. The format is https://mlir.llvm.org/docs/BytecodeFormat."""

from __future__ import annotations

from collections.abc import Sequence

from toco_py.errors import Unsupported
from toco_py.frontend.stablehlo.bytecode.cursor import Cursor, damaged
from toco_py.frontend.stablehlo.bytecode.operations import Module, Operation, Region
from toco_py.frontend.stablehlo.bytecode.tables import Tables, entry
from toco_py.frontend.stablehlo.bytecode.versions import OpKind, op_kind

MAGIC = b"ML\xefR"
MAX_VERSION = 6
MAX_NESTING = 40  # of regions
MAX_STRUCTURE_BYTES = 1 << 24  # of each section but the one that holds the constants; about a million operations

# The version in which each part of the format appeared.
DIALECT_VERSIONS, NESTED_SECTIONS, USE_LISTS, OPTIONAL_LOCATIONS, PROPERTIES = 1, 2, 3, 4, 5

STRINGS, DIALECTS, ENCODINGS, OFFSETS, OPERATIONS, PROPERTY_SECTION = 0, 1, 2, 3, 4, 8
HAS_ATTRIBUTES, HAS_RESULTS, HAS_OPERANDS, HAS_SUCCESSORS, HAS_REGIONS, HAS_USE_LISTS, HAS_PROPERTIES = (
    1 << bit for bit in range(7)
)


def read_module(data: memoryview) -> Module:
    if data[: len(MAGIC)] != MAGIC:
        raise Unsupported("the module is not MLIR bytecode; export the model with JAX 0.4.8 or later")
    cursor = Cursor(data, len(MAGIC), len(data))
    version = cursor.varint()
    producer = cursor.take(bytes(cursor.view()[:256]).find(0) + 1)
    producer_name = str(producer.view()[:-1], "ascii", "replace")
    if version > MAX_VERSION:
        raise Unsupported(
            f"the module is MLIR bytecode of version {version}, from {producer_name!r}, and toco-py reads up to"
            f" {MAX_VERSION}; upgrade toco-py, or export with an older JAX"
        )
    sections = {}
    while cursor.at < cursor.end:
        kind, section = cursor.section()
        if kind in sections:
            raise damaged("a section appears twice")
        if kind != ENCODINGS and section.end - section.at > MAX_STRUCTURE_BYTES:
            raise Unsupported(f"the module's program is too large; the limit is {MAX_STRUCTURE_BYTES >> 20} MB")
        sections[kind] = section
    if not sections.keys() >= {STRINGS, DIALECTS, ENCODINGS, OFFSETS, OPERATIONS}:
        raise damaged("a section is missing")
    reader = _Reader(version, sections)
    functions = {
        operation.get("sym_name", str): operation.regions[0]
        for top in reader.block(sections[OPERATIONS], [], 0, 0).operations
        for region in top.regions
        for operation in region.operations
        if operation.name == "func" and operation.regions
    }
    return Module(functions, reader.producers, reader.types, reader.tables, producer_name)


def _read_strings(cursor: Cursor) -> list[str]:
    lengths = cursor.varints()  # of the last string first; each ends in a zero
    return [str(cursor.take(length).view()[:-1], "utf-8", "replace") for length in reversed(lengths)]


def _read_dialects(cursor: Cursor, strings: list[str], version: int) -> tuple[list[str], list[OpKind]]:
    dialects, kinds = [], []
    for _ in range(cursor.count()):
        index = cursor.varint()
        if version >= DIALECT_VERSIONS:
            index, has_version = divmod(index, 2)
            if has_version:
                cursor.section()
        dialects.append(entry(strings, index))
    if version >= OPTIONAL_LOCATIONS:
        cursor.varint()  # the number of op names
    while cursor.at < cursor.end:
        dialect = entry(dialects, cursor.varint())
        kinds += [op_kind(dialect, entry(strings, index >> (version >= PROPERTIES))) for index in cursor.varints()]
    return dialects, kinds


class _Reader:
    """`scope` maps the numbers by which operands are stored, which sibling regions reuse, to unique values."""

    def __init__(self, version: int, sections: dict[int, Cursor]) -> None:
        self.version = version
        strings = _read_strings(sections[STRINGS])
        dialects, self.kinds = _read_dialects(sections[DIALECTS], strings, version)
        self.tables = Tables(strings, dialects, sections[OFFSETS], sections[ENCODINGS])
        stored = sections.get(PROPERTY_SECTION)
        self.properties = [stored.blob() for _ in range(stored.count())] if stored else []
        self.producers: dict[int, Operation] = {}
        self.types: dict[int, int] = {}  # of each value
        self.value_count = 0
        self.max_values = sections[OPERATIONS].end - sections[OPERATIONS].at

    def region(self, cursor: Cursor, scope: list[int], depth: int) -> Region:
        if depth > MAX_NESTING:
            raise Unsupported(f"the module's regions nest more than {MAX_NESTING} deep")
        blocks = cursor.varint()
        if blocks == 0:
            return Region((), (), (), ())
        if blocks > 1:
            raise damaged("a region has several blocks")
        outer, first = len(scope), self.value_count
        self.value_count = end = first + cursor.varint()
        if end > self.max_values:
            raise damaged("a count is larger than the data")
        scope += range(first, end)
        region = self.block(cursor, scope, first, depth)
        del scope[outer:]
        return region

    def block(self, cursor: Cursor, scope: list[int], next_value: int, depth: int) -> Region:
        count, has_parameters = divmod(cursor.varint(), 2)
        types = self.parameter_types(cursor) if has_parameters else []
        parameters = range(next_value, next_value + len(types))
        self.types.update(zip(parameters, types))
        next_value = parameters.stop
        operations = []
        for _ in range(cursor.bounded(count)):
            operation = self.operation(cursor, scope, next_value, depth)
            next_value += len(operation.results)
            operations.append(operation)
        results: Sequence[int] = operations.pop().operands if operations and operations[-1].name == "return" else ()
        return Region(parameters, types, operations, results)

    def parameter_types(self, cursor: Cursor) -> list[int]:
        types = []
        for _ in range(cursor.count()):
            index, has_location = cursor.varint(), 1
            if self.version >= OPTIONAL_LOCATIONS:
                index, has_location = divmod(index, 2)
            if has_location:
                cursor.varint()
            types.append(index)
        if self.version >= USE_LISTS and cursor.byte():
            _skip_use_lists(cursor, len(types))
        return types

    def operation(self, cursor: Cursor, scope: list[int], next_value: int, depth: int) -> Operation:
        kind, mask = entry(self.kinds, cursor.varint()), cursor.byte()
        operation = Operation(kind, cursor.varint(), self.tables)
        if mask & (HAS_ATTRIBUTES | HAS_PROPERTIES):
            operation.stored = (
                cursor.varint() if mask & HAS_ATTRIBUTES else None,
                entry(self.properties, cursor.varint()) if mask & HAS_PROPERTIES else None,
            )
        if mask & HAS_RESULTS:
            operation.types = cursor.varints()
            operation.results = range(next_value, next_value + len(operation.types))
            for value, index in zip(operation.results, operation.types):
                self.producers[value], self.types[value] = operation, index
        if mask & HAS_OPERANDS:
            operation.operands = [entry(scope, index) for index in cursor.varints()]
        if mask & HAS_SUCCESSORS:
            raise damaged("an operation jumps to another block")
        if mask & HAS_USE_LISTS:
            _skip_use_lists(cursor, len(operation.results))
        if mask & HAS_REGIONS:
            count, is_isolated = divmod(cursor.varint(), 2)
            if is_isolated:
                cursor, scope = cursor.section()[1] if self.version >= NESTED_SECTIONS else cursor, []
            operation.regions = [self.region(cursor, scope, depth + 1) for _ in range(cursor.bounded(count))]
        return operation


def _skip_use_lists(cursor: Cursor, values: int) -> None:
    """The order in which a value's readers are listed, which means nothing to a program."""
    for _ in range(cursor.count() if values > 1 else 1):
        if values > 1:
            cursor.varint()
        for _ in range(cursor.bounded(cursor.varint() >> 1)):
            cursor.varint()
