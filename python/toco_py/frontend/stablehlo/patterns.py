"""Recognising what a region computes, such as the sum in a reduction or the comparison in a sort."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from toco_py.frontend.stablehlo.bytecode.operations import Module, Operation, Region

# A parameter's position, a value's name, or an op's name followed by its operands.
Term: TypeAlias = "int | str | tuple[Term, ...]"
DIRECTIONS = ("EQ", "NE", "GE", "GT", "LE", "LT")
MAX_DEPTH = 8


def op_name(operation: Operation) -> str:
    """A comparison is named by its direction."""
    return DIRECTIONS[operation.integer("comparison_direction")] if operation.name == "compare" else operation.name


def term(module: Module, region: Region, value: int, depth: int = MAX_DEPTH) -> Term:
    """How a value follows from the region's parameters."""
    if value in region.parameters:
        return region.parameters.index(value)
    operation = module.producers.get(value)
    if (
        operation is None
        or depth == 0
        or not 0 < len(operation.operands) <= 3
        or operation.name in ("call", "composite")
    ):
        return f"%{value}"
    return (op_name(operation), *[term(module, region, operand, depth - 1) for operand in operation.operands])


def binary_op(region: Region) -> str | None:
    """The name of the op, if the region applies one to its two parameters, in order, and does nothing else."""
    if len(region.operations) != 1 or len(region.parameters) != 2:
        return None
    (operation,) = region.operations
    fits = list(operation.operands) == list(region.parameters) and list(operation.results) == list(region.results)
    return op_name(operation) if fits else None


def integer_constant(module: Module, value: int) -> int | None:
    operation = module.producers.get(value)
    number = operation.get("value", np.ndarray) if operation and operation.name == "constant" else None
    return int(number) if number is not None and number.ndim == 0 and number.dtype.kind == "i" else None


def without_offset(module: Module, value: int, depth: int = MAX_DEPTH) -> tuple[int, int]:
    """An earlier value and the integer that was added to it, also inside a function."""
    operation = module.producers.get(value) if depth else None
    if operation and operation.name == "add" and (added := integer_constant(module, operation.operands[1])) is not None:
        origin, offset = without_offset(module, operation.operands[0], depth - 1)
        return origin, offset + added
    if operation and operation.name == "call":
        function = module.function(str(operation.callee))
        inner, added = without_offset(module, function.results[operation.results.index(value)], depth - 1)
        if inner in function.parameters:
            origin, offset = without_offset(module, operation.operands[function.parameters.index(inner)], depth - 1)
            return origin, offset + added
    return value, 0
