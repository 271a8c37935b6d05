"""Checks and views of an op's operands."""

from __future__ import annotations

from typing import TypeVar

import numpy as np

from toco_py.errors import Invalid
from toco_py.ir.dims import Dim
from toco_py.ir.dtypes import DType
from toco_py.ir.model import Array, Size

SizeT = TypeVar("SizeT", int, Dim, Size)  # for arithmetic that serves evaluation, inference and the builder


def require(condition: object, problem: str) -> None:
    if not condition:
        raise Invalid(problem)


def common_dtype(*arrays: Array) -> DType:
    dtype = arrays[0].dtype
    for array in arrays:
        if array.dtype != dtype:
            raise Invalid(f"operands {arrays[0]} and {array} must have the same type")
    return dtype


def normalize_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise Invalid(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def vector_elements(vector: Array, length: int, what: str) -> list[Dim | None]:
    """What is known of each element of an operand that must have `length` of them."""
    elements: list[Dim | None] = vector.elements() if vector.is_static else [None] * length
    if len(elements) != length:
        raise Invalid(f"{what} has {len(elements)} values, but needs {length}")
    return elements


def partial_value(array: Array) -> np.ndarray:
    """An object array of what is known of each element."""
    return np.array(array.elements(), object).reshape(array.static_shape)
