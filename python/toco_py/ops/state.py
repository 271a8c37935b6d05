"""Ops whose result is not a function of their operands: variables that last between calls, and random numbers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from toco_py.ir import dims, dtypes
from toco_py.ir.model import Array, Type
from toco_py.ir.op import Flow, Op
from toco_py.ops.operands import require
from toco_py.ops.shapes import sizes_from


class Variable:
    """A tensor that keeps its value from one call of the model to the next. `initial` is a constant.

    `shape` has None for each size that an assignment may change.
    """

    __slots__ = ("name", "initial", "shape")

    def __init__(self, name: str, initial: Array, shape: Sequence[int | None] | None = None) -> None:
        self.name, self.initial = name, initial
        self.shape = tuple(initial.static_shape if shape is None else shape)

    def __repr__(self) -> str:
        return self.name


class Impure(Op):
    foldable = False
    pure = False


class ReadVariable(Impure):
    variable: Variable

    def infer(self) -> Type:
        variable = self.variable
        return variable.initial.dtype, tuple(dims.fresh() if size is None else size for size in variable.shape)

    def flows(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Iterator[Flow]:
        yield outputs[0], self.variable


class AssignVariable(Impure):
    variable: Variable
    has_effects = True

    def infer(self, value: Array) -> list[Type]:
        dtype, shape = ReadVariable(self.variable).infer()
        fits = value.dtype == dtype and dims.compatible(value.shape, shape)
        require(fits, f"{value} cannot be assigned to {self.variable.name!r}, which is {Array(dtype, shape)}")
        return []

    def flows(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Iterator[Flow]:
        yield self.variable, inputs[0]


class Stateful(Impure):
    """Has a variable of its own. `evaluate` takes its value as a last operand, and gives the next as a last result."""

    variable: Variable
    has_effects = True


class Random(Impure):
    """float32 numbers, in the shape that the operand gives."""

    seed: int = 0
    seed2: int = 0

    def infer(self, shape: Array) -> Type:
        return dtypes.float32, sizes_from(shape)

    def evaluate(self, shape: np.ndarray) -> np.ndarray:
        return self.draw(np.random.default_rng(), shape)

    def draw(self, generator: np.random.Generator, shape: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class RandomUniform(Random):
    def draw(self, generator: np.random.Generator, shape: np.ndarray) -> np.ndarray:
        return np.asarray(generator.random(shape.tolist(), np.float32))


class RandomNormal(Random):
    def draw(self, generator: np.random.Generator, shape: np.ndarray) -> np.ndarray:
        return np.asarray(generator.standard_normal(shape.tolist(), np.float32))
