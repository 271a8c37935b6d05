"""Lookup tables: filling them when the model is loaded, reading them, and changing them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from toco_py.decompositions import lookup
from toco_py.decompositions.lookup import Table
from toco_py.errors import Invalid, Unsupported
from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.graph.effects import TABLE_WRITES
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.frontend.tensorflow.graph.source import every_operator
from toco_py.ir import dtypes
from toco_py.ir.dtypes import DType
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.operands import require

if TYPE_CHECKING:
    from toco_py.frontend.tensorflow.graph.source import Source
    from toco_py.frontend.tensorflow.state.resources import TableHandle

LINE_NUMBER, WHOLE_LINE = -1, -2
TABLES = ("HashTable", "MutableHashTable", "MutableHashTableOfTensors")


def _versions(*ops: str) -> list[str]:
    return [op + version for op in ops for version in ("", "V2")]


@converts(*_versions(*TABLES), *(f"Anonymous{op}" for op in TABLES))
@converts("MutableDenseHashTableV2", "AnonymousMutableDenseHashTable")
def ConvertHashTableOperator(b: Builder, node: Node, *unused_keys: Array) -> TableHandle:
    from toco_py.frontend.tensorflow.state.resources import Resources, TableHandle

    if not all(key.is_constant and key.size == 1 for key in unused_keys):
        raise Unsupported("a dense table's keys must be scalars, and its empty key a constant")
    table = node.importer.source.cached(Resources).handle(TableHandle, node, b.source)
    table.unused_keys = unused_keys
    return table


@converts(*_versions("InitializeTable", "LookupTableImport"))
def ConvertInitializeTableOperator(
    b: Builder, node: Node, table: TableHandle, keys: Array, values: Array
) -> Sequence[Array]:
    if "Mutable" in table.node.op and not table.resources.initializing and not table.unused_keys:
        old_keys, old_values = (b.narrow(x, 0, 0, 0) for x in _entries(b, table, may_be_empty=True))
        _store(b, table, *lookup.inserted(b, old_keys, old_values, keys, values))
    else:
        _fill_with_constants(b, table, keys, values)
    return []


def _fill_with_constants(b: Builder, table: TableHandle, keys: Array, values: Array) -> None:
    is_mutable = "Mutable" in table.node.op and not table.resources.initializing
    if not (keys.is_constant and values.is_constant) or is_mutable:
        raise Unsupported("this table can be converted only if it is filled once, with constants")
    _fill(b, table, keys.value, values.value)


@converts(*_versions("InitializeTableFromTextFile"))
def ConvertInitializeTableFromTextFileOperator(
    b: Builder, node: Node, table: TableHandle, path: Array
) -> Sequence[Array]:
    from toco_py.frontend.tensorflow.state.initializers import read_asset

    if not path.is_constant:
        raise Unsupported("the name of the table's file must be a constant; fix it with --freeze")
    text = read_asset(node.importer.source, path.value.item())
    lines = text.replace(b"\r", b"").removesuffix(b"\n").split(b"\n") if text else []
    if (size := node.attr("vocab_size")) >= 0:
        require(len(lines) >= size, f"its file has {len(lines)} lines, not {size}")
        lines = lines[:size]
    if b"" in lines:
        raise Invalid(f"line {lines.index(b'') + 1} of its file is empty")
    keys, values = (
        _column(node, lines, node.attr(f"{k}_index"), table.node.dtype(f"{k}_dtype")) for k in ("key", "value")
    )
    _fill(b, table, keys, values)
    return []


def _column(node: Node, lines: list[bytes], index: int, dtype: DType) -> np.ndarray:
    if index == LINE_NUMBER:
        offset = node.int_attr("offset")
        return np.arange(offset, offset + len(lines), dtype=dtype)
    delimiter = node.attr_value("delimiter").s[:1]
    try:
        fields = lines if index == WHOLE_LINE else [line.split(delimiter)[index] for line in lines]
        number = float if dtypes.is_float(dtype) else int
        column = np.array(fields if dtype == dtypes.string else [number(field) for field in fields], dtype)
    except (IndexError, ValueError, OverflowError):
        raise Invalid(f"its file does not have a value of type {dtypes.name(dtype)} on every line") from None
    if dtype == dtypes.int32:  # TensorFlow adds the offset to no other type of column
        column += np.int64(node.attr("offset")).astype(dtype)
    return column


def _row_shape(table: TableHandle) -> list[int]:
    return [size or 0 for size in table.node.shape_attr("value_shape") or ()]


def _fill(b: Builder, table: TableHandle, keys: np.ndarray, values: np.ndarray) -> None:
    if table.unused_keys:  # a dense table is saved as all its buckets
        is_used = np.all([keys.ravel() != key.value.ravel() for key in table.unused_keys], 0)
        keys, values = keys.ravel()[is_used], values.reshape(keys.size, *_row_shape(table))[is_used]
    require(values.shape[: keys.ndim] == keys.shape, "the table needs one value for each key")
    keys, values = keys.reshape(-1), values.reshape(keys.size, *values.shape[keys.ndim :])
    listed = keys.tolist()
    row_of = dict(zip(listed, range(len(listed))))
    if len(row_of) < len(listed):
        agree = np.array_equal(values[[row_of[key] for key in listed]], values)
        require(agree or "Mutable" in table.node.op, "the table has two values for one key")
        keys, values = keys[list(row_of.values())], values[list(row_of.values())]
    table.contents = Table(b, keys, values)


def _contents(b: Builder, table: TableHandle, may_be_empty: bool = False) -> Table:
    table.resources.initialize(table)
    if table.contents is None and (restored := table.resources.restored(table)):
        _fill(b, table, *(x.value for x in restored))
    if table.contents is None:
        for failure in (table.resources.failures or {}).values():
            raise failure
        if "Mutable" not in table.node.op or not _starts_empty(table.resources.source, may_be_empty):
            raise Unsupported(f"nothing fills the table {table.name!r}; export the model with the table's initialiser")
        keys, values = (table.node.dtype(f"{part}_dtype") for part in ("key", "value"))
        _fill(b, table, np.empty(0, keys), np.empty((0, *_row_shape(table)), values))
    assert table.contents
    return table.contents


def _starts_empty(source: Source, is_written: bool) -> bool:
    """Whether a mutable table with no saved contents is meant to be empty, and has not lost them."""
    if source.kind == "SavedModel" and source.checkpoint is None and source.meta_graph.HasField("saver_def"):
        return False
    return is_written or not TABLE_WRITES.isdisjoint(every_operator(source))


def _entries(b: Builder, table: TableHandle, may_be_empty: bool = False) -> Sequence[Array]:
    """The keys and the values. They are constants until a change to the table has been seen."""
    contents = _contents(b, table, may_be_empty)
    if table.resources.initializing or "Mutable" not in table.node.op:
        return contents.keys, contents.values
    return [variable.read(b) for variable in table.variables]


def _store(b: Builder, table: TableHandle, keys: Array, values: Array) -> None:
    require("Mutable" in table.node.op, f"the table {table.name!r} is not mutable")
    if table.resources.initializing:
        _fill_with_constants(b, table, keys, values)
    elif dtypes.string in (keys.dtype, values.dtype):
        raise Unsupported(
            "a table of strings cannot change at run time; give the model integer keys and numeric values"
        )
    else:
        for variable, value in zip(table.variables, (keys, values)):
            variable.assign(b, value)


@converts(*_versions("LookupTableFind"))
def ConvertLookupTableFindOperator(b: Builder, node: Node, table: TableHandle, keys: Array, default: Array) -> Array:
    stored, values = _entries(b, table)
    if stored.is_constant:
        return _contents(b, table).find(b, keys, default)
    return lookup.find_among(b, stored, values, keys, default)


@converts(*_versions("LookupTableInsert"))
def ConvertLookupTableInsertOperator(
    b: Builder, node: Node, table: TableHandle, keys: Array, values: Array
) -> Sequence[Array]:
    stored, old_values = _entries(b, table)
    _store(b, table, *lookup.inserted(b, stored, old_values, keys, values))
    return []


@converts("LookupTableRemoveV2")
def ConvertLookupTableRemoveOperator(b: Builder, node: Node, table: TableHandle, keys: Array) -> Sequence[Array]:
    stored, values = _entries(b, table)
    _store(b, table, *lookup.without_keys(b, stored, values, keys))
    return []


@converts(*_versions("LookupTableSize"))
def ConvertLookupTableSizeOperator(b: Builder, node: Node, table: TableHandle) -> Array:
    return b.cast(b.dim(_entries(b, table)[0], 0), dtypes.int64)


@converts(*_versions("LookupTableExport"))
def ConvertLookupTableExportOperator(b: Builder, node: Node, table: TableHandle) -> Sequence[Array]:
    """TensorFlow promises no order."""
    if table.unused_keys:
        raise Unsupported("a dense table exports its buckets, which are not kept; use a MutableHashTable")
    keys, values = _entries(b, table)
    return b.cast(keys, node.dtype("Tkeys")), values
