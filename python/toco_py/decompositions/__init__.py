"""What an op means in other ops, for a target that lacks it, and the algorithms that converters build graphs from.

A module here is imported when one of its ops is first decomposed, so a conversion loads only what it uses.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import TypeAlias, TypeVar

from toco_py.ir.model import Array
from toco_py.ir.op import Op, Replacement, check_operand_count
from toco_py.ops.builder import Builder

Decomposition: TypeAlias = "Callable[..., Replacement | None]"  # (builder, op, *operands); None declines
F = TypeVar("F", bound=Decomposition)

# For each module of ops/, the modules here that decompose its ops.
MODULES = {
    "activations": ["activations"],
    "bitwise": ["bitwise", "philox"],
    "blocks": ["movement"],
    "complex_numbers": ["complex_numbers", "fourier"],
    "detection": ["detection"],
    "elementwise": ["elementwise"],
    "factorizations": ["factorizations"],
    "image": ["crop_and_resize", "image"],
    "indexing": ["indexing"],
    "linear": ["linear"],
    "linear_algebra": ["linear_algebra"],
    "math_functions": ["math_functions", "special_functions"],
    "quantization": ["elementwise"],
    "reductions": ["indexing", "reductions"],
    "segments": ["segments"],
    "sequences": ["ctc", "recurrent"],
    "shapes": ["movement"],
    "slicing": ["movement"],
}

_registered: dict[type[Op], Decomposition] = {}
_found: dict[type[Op], Decomposition | None] = {}


def decomposes(kind: type[Op]) -> Callable[[F], F]:
    """Registers the decomposition of an op class, and of its subclasses that have none of their own."""

    def register(function: F) -> F:
        check_operand_count(kind, function, 2)
        if _registered.setdefault(kind, function) is not function:
            raise TypeError(f"{kind.__name__} has a decomposition already")
        return function

    return register


def decompose(b: Builder, op: Op, *inputs: Array) -> Replacement | None:
    """The op's outputs, computed by other ops; or None if it has no decomposition for these operands."""
    decomposition = _find(type(op))
    return decomposition(b, op, *inputs) if decomposition else None


def has_decomposition(op: Op) -> bool:
    return _find(type(op)) is not None


def _find(kind: type[Op]) -> Decomposition | None:
    if kind not in _found:
        _found[kind] = _load(kind)
    return _found[kind]


def _load(kind: type[Op]) -> Decomposition | None:
    for base in kind.__mro__:
        for module in MODULES.get(base.__module__.removeprefix("toco_py.ops."), ()):
            importlib.import_module(f"{__name__}.{module}")
        if base in _registered:
            return _registered[base]
    return None
