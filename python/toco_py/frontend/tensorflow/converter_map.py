"""The converter map: from a TensorFlow operator to the function that states its meaning in core ops."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any, TypeVar

from toco_py.frontend.tensorflow.converter_index import MODULES

Converter = Callable[..., Any]  # (builder, node, *inputs) -> an output, or a sequence of them; users write these too
C = TypeVar("C", bound=Converter)

PACKAGE = f"{__package__}.converters"
IMPORTED: dict[str, Converter] = {}  # the built-in converters whose modules have been imported


def converts(*ops: str) -> Callable[[C], C]:
    """Marks a built-in converter. The map finds it once tools/list_operators.py has put it in the index."""
    return _adds_to(IMPORTED, ops)


def register_converter(*ops: str) -> Callable[[C], C]:
    """A decorator that makes `function(builder, node, *inputs)` the converter of these TensorFlow operators."""
    return _adds_to(_CONVERTERS, ops)


def _adds_to(table: MutableMapping[str, Converter], ops: tuple[str, ...]) -> Callable[[C], C]:
    def add(converter: C) -> C:
        table.update(dict.fromkeys(ops, converter))
        return converter

    return add


@functools.cache
def _load(op: str) -> Converter:
    importlib.import_module(f"{PACKAGE}.{MODULES[op]}")  # also waits for another thread that is importing it
    return IMPORTED[op]


class ConverterMap(MutableMapping[str, Converter]):
    """Imports a converter's module when the converter is first fetched; listing and `in` import nothing.

    Importing them all would take a tenth of a small conversion.
    """

    def __init__(self) -> None:
        self._overrides: dict[str, Converter | None] = dict.fromkeys(MODULES)  # None stands for the built-in one

    def __getitem__(self, op: str) -> Converter:
        return self._overrides[op] or _load(op)

    def __setitem__(self, op: str, converter: Converter) -> None:
        self._overrides[op] = converter

    def __delitem__(self, op: str) -> None:
        del self._overrides[op]

    def __contains__(self, op: object) -> bool:
        return op in self._overrides

    def __iter__(self) -> Iterator[str]:
        return iter(self._overrides)

    def __len__(self) -> int:
        return len(self._overrides)


_CONVERTERS = ConverterMap()


def converter_map() -> ConverterMap:
    return _CONVERTERS


def find_converter(op: str) -> Converter | None:
    return _CONVERTERS.get(op)
