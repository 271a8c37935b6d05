"""The map from a StableHLO op to the function that states its meaning in core ops."""

from __future__ import annotations

import importlib
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

from toco_py.frontend.stablehlo.bytecode.operations import Operation
from toco_py.frontend.stablehlo.values import Value

Function: TypeAlias = "Callable[..., Value | Sequence[Value]]"  # (builder, node, *operands)
F = TypeVar("F", bound=Function)

# Imported in this order, and only as far as a module needs.
FAMILIES = ["shapes", "elementwise", "control_flow", "products", "reductions", "slicing", "convolutions", "windows"]
FAMILIES += ["loops", "indexing", "sorting", "bitwise", "linear_algebra", "factorizations"]


class Converter(NamedTuple):
    function: Function
    takes_broadcasts: bool  # else every operand is an Array


_converters: dict[str, Converter] = {}
_loading = threading.RLock()


def converts(*names: str, takes_broadcasts: bool = False) -> Callable[[F], F]:
    """A name is that of an op, or "@" and the name of a custom call or a composite."""

    def register(function: F) -> F:
        _converters.update(dict.fromkeys(names, Converter(function, takes_broadcasts)))
        return function

    return register


def is_convertible(operation: Operation) -> bool:
    """A composite can always be inlined."""
    return find_converter(str(operation.target) if operation.name == "custom_call" else operation.name) is not None


def find_converter(name: str) -> Converter | None:
    with _loading:
        for family in FAMILIES:
            if name in _converters:
                break
            importlib.import_module(f"{__package__}.converters.{family}")
        return _converters.get(name)
