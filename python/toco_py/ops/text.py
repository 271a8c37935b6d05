"""Strings that are made from numbers. No runtime has these ops, but a hash of their result needs no string."""

from __future__ import annotations

import functools

import numpy as np

from toco_py.ir import dims, dtypes
from toco_py.ir.model import Array, Type
from toco_py.ir.op import Op


class AsString(Op):
    """Integers in decimal."""

    def infer(self, x: Array) -> Type:
        return dtypes.string, x.shape

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x.astype(bytes).astype(dtypes.string)


class JoinStrings(Op):
    """Element by element; the operands broadcast."""

    separator: bytes

    def infer(self, *parts: Array) -> Type:
        return dtypes.string, functools.reduce(dims.broadcast, (part.shape for part in parts))

    def evaluate(self, *parts: np.ndarray) -> np.ndarray:
        join = np.frompyfunc(lambda *texts: self.separator.join(texts), len(parts), 1)
        return np.asarray(join(*parts), dtypes.string)
