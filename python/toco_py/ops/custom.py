"""Operators whose meaning only the runtime knows."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from toco_py.errors import Invalid
from toco_py.ir import dims
from toco_py.ir.dtypes import DType
from toco_py.ir.model import Array, Type
from toco_py.ir.op import Op

Setting: TypeAlias = "float | str | bytes | tuple[Setting, ...]"


class Foreign(Op):
    """`results` gives each output's type and sizes, with None for those that are open."""

    name: str
    results: tuple[tuple[DType, tuple[int | None, ...]], ...]
    foldable = False
    pure = False

    @property
    def has_effects(self) -> bool:  # type: ignore[override]
        return not self.results

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name})"

    def infer(self, *operands: Array) -> list[Type]:
        return [(dtype, tuple(dims.fresh() if n is None else n for n in shape)) for dtype, shape in self.results]

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        raise Invalid(f"only a runtime that has the operator {self.name} can run it")


class Custom(Foreign):
    settings: tuple[tuple[str, Setting], ...]


class Flex(Foreign):
    node_def: bytes


class AssumedRank(Op):
    """The same tensor. The rank that the model gives it is a guess, and the run fails if that is wrong."""

    is_relied_on: bool = False  # so it is checked even if its readers have folded away, as Rank does

    @property
    def has_effects(self) -> bool:  # type: ignore[override]
        return self.is_relied_on

    def infer(self, x: Array) -> Type:
        return x.dtype, tuple(dims.fresh() for _ in x.shape)  # sizes that were inferred from a guess are no better

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x
