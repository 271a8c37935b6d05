"""The converter map: from a TensorFlow operator to the function that states its meaning in core ops."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from toco_py.folders import import_all

Converter = Callable[..., Any]  # (builder, node, *inputs) -> an output, or a sequence of them
C = TypeVar("C", bound=Converter)

_converters: dict[str, Converter] = {}


def converts(*ops: str) -> Callable[[C], C]:
    def register(converter: C) -> C:
        _converters.update(dict.fromkeys(ops, converter))
        return converter

    return register


def converter_map() -> dict[str, Converter]:
    import_all(f"{__package__}.converters")
    return _converters


def register_converter(*ops: str) -> Callable[[C], C]:
    """A decorator that makes `function(builder, node, *inputs)` the converter of these TensorFlow operators."""
    converter_map()  # so that the built-in converters do not replace the user's later
    return converts(*ops)
