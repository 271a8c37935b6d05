"""The converter map: from a TensorFlow operator to the function that states its meaning in core ops."""

from __future__ import annotations

import functools
import importlib
import os
from collections.abc import Callable
from typing import Any, TypeVar

Converter = Callable[..., Any]  # (builder, node, *inputs) -> an output, or a sequence of them
C = TypeVar("C", bound=Converter)

_converters: dict[str, Converter] = {}


def converts(*ops: str) -> Callable[[C], C]:
    def register(converter: C) -> C:
        _converters.update(dict.fromkeys(ops, converter))
        return converter

    return register


@functools.cache
def converter_map() -> dict[str, Converter]:
    for file in sorted(os.listdir(os.path.join(os.path.dirname(__file__), "converters"))):
        if file.endswith(".py") and not file.startswith("_"):
            importlib.import_module(f"{__package__}.converters.{file[:-3]}")
    return _converters


def register_converter(*ops: str) -> Callable[[C], C]:
    """A decorator that makes `function(builder, node, *inputs)` the converter of these TensorFlow operators."""
    converter_map()  # so that the built-in converters do not replace the user's later
    return converts(*ops)
