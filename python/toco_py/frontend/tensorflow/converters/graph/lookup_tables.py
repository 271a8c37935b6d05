"""Lookup tables that are filled when the model is loaded."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from toco_py.decompositions.lookup import Table
from toco_py.errors import Invalid, Unsupported
from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.ir import dtypes
from toco_py.ir.dtypes import DType
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.operands import require

if TYPE_CHECKING:
    from toco_py.frontend.tensorflow.state.resources import TableHandle

LINE_NUMBER, WHOLE_LINE = -1, -2


def _versions(*ops: str) -> list[str]:
    return [op + version for op in ops for version in ("", "V2")]


@converts(*_versions("HashTable", "MutableHashTable", "MutableHashTableOfTensors"), "AnonymousHashTable")
def ConvertHashTableOperator(b: Builder, node: Node) -> TableHandle:
    from toco_py.frontend.tensorflow.state.resources import Resources, TableHandle

    return node.importer.source.cached(Resources).handle(TableHandle, node, b.source)


@converts(*_versions("InitializeTable", "LookupTableImport"))
def ConvertInitializeTableOperator(
    b: Builder, node: Node, table: TableHandle, keys: Array, values: Array
) -> Sequence[Array]:
    is_mutable = "Mutable" in table.node.op and not table.resources.initializing
    if not (keys.is_constant and values.is_constant) or is_mutable:
        raise Unsupported("a table can be converted only if it is filled once, with constants")
    _fill(b, table, keys.value, values.value)
    return []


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


def _fill(b: Builder, table: TableHandle, keys: np.ndarray, values: np.ndarray) -> None:
    require(values.shape[: keys.ndim] == keys.shape, "the table needs one value for each key")
    keys, values = keys.reshape(-1), values.reshape(keys.size, *values.shape[keys.ndim :])
    listed = keys.tolist()
    row_of = dict(zip(listed, range(len(listed))))
    if len(row_of) < len(listed):
        agree = np.array_equal(values[[row_of[key] for key in listed]], values)
        require(agree or "Mutable" in table.node.op, "the table has two values for one key")
        keys, values = keys[list(row_of.values())], values[list(row_of.values())]
    table.contents = Table(b, keys, values)


def _contents(b: Builder, table: TableHandle) -> Table:
    table.resources.initialize(table)
    if table.contents is None and (restored := table.resources.restored(table)):
        _fill(b, table, *(x.value for x in restored))
    if table.contents is None:
        for failure in (table.resources.failures or {}).values():
            raise failure
        raise Unsupported(f"nothing fills the table {table.name!r}; export the model with the table's initialiser")
    return table.contents


@converts(*_versions("LookupTableFind"))
def ConvertLookupTableFindOperator(b: Builder, node: Node, table: TableHandle, keys: Array, default: Array) -> Array:
    return _contents(b, table).find(b, keys, default)


@converts(*_versions("LookupTableSize"))
def ConvertLookupTableSizeOperator(b: Builder, node: Node, table: TableHandle) -> Array:
    return b.constant(_contents(b, table).keys.static_size(), dtypes.int64)
