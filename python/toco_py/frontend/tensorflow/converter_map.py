"""The converter map: from a TensorFlow operator to the function that states its meaning in core ops."""

from __future__ import annotations

import importlib
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from toco_py.support.registration import import_all

Converter = Callable[..., Any]  # (builder, node, *inputs) -> an output, or a sequence of them
C = TypeVar("C", bound=Converter)

COMMON_FAMILIES = ["basics", "arithmetic", "activations", "shapes", "slicing", "reductions", "convolutions"]
COMMON_FAMILIES += ["normalization", "pooling", "products", "indexing", "resizing", "variables", "control", "lists"]

_converters: dict[str, Converter] = {}
_loading = threading.RLock()  # a converter is registered before the rest of its file has run


def converts(*ops: str) -> Callable[[C], C]:
    def register(converter: C) -> C:
        _converters.update(dict.fromkeys(ops, converter))
        return converter

    return register


def find_converter(op: str) -> Converter | None:
    """Loading every family takes a tenth of a small conversion, so the rest wait until these lack an operator."""
    with _loading:
        if op not in _converters:
            for family in COMMON_FAMILIES:
                importlib.import_module(f"{__package__}.converters.{family}")
                if op in _converters:
                    break
            else:
                converter_map()
        return _converters.get(op)


def converter_map() -> dict[str, Converter]:
    with _loading:
        import_all(f"{__package__}.converters")
    return _converters


def register_converter(*ops: str) -> Callable[[C], C]:
    """A decorator that makes `function(builder, node, *inputs)` the converter of these TensorFlow operators."""
    converter_map()  # so that the built-in converters do not replace the user's later
    return converts(*ops)
