"""Recognising what a region computes, such as the sum in a reduction or the comparison in a sort."""

from __future__ import annotations

from typing import TypeAlias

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
