"""Sums of squares, as in variances and lengths. In float16 a square overflows from 256 on, and vanishes below 0.008.

The elements are divided by a scale near the largest of them before they are squared. The scale is kept apart through
the root, and is divided out of whatever the root then normalises.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from toco_py.ir import dtypes
from toco_py.ir.dtypes import FLOAT16_MAX, FLOAT16_MIN
from toco_py.ir.model import Array, Type
from toco_py.ir.op import Op
from toco_py.ops.activations import Clamp
from toco_py.ops.elementwise import Add, Div, Log, Maximum, Mul, Pow, Rsqrt, Sqrt, Square, SquaredDifference
from toco_py.ops.reductions import Mean, Sum
from toco_py.ops.shapes import Reshaping
from toco_py.passes.rewriter import Sweep

HEADROOM = 16  # the largest element becomes this, so that a mean of mostly zeros stays in range too
MAX_FACTOR = 2.0**24  # whose root, times HEADROOM, still fits
ROOTS: dict[type[Op], float] = {Sqrt: 0.5, Rsqrt: -0.5}


class Squares(NamedTuple):
    """factor * mean(the sum of the squares of the parts, over the axes), plus an epsilon or at least that."""

    parts: tuple[Array, ...]
    axes: tuple[int, ...] = ()
    factor: float = 1.0
    epsilon: float = 0.0
    is_floor: bool = False


class Root(NamedTuple):
    """The product of the factors, times the scale, or else divided by it."""

    scale: Array
    factors: tuple[Array, ...]
    is_inverse: bool


class NormSweep(Sweep):
    """Notes which arrays are squares or their roots. The plain operators stay only if something else reads them."""

    def __init__(self) -> None:
        super().__init__()
        self.squares: dict[Array, Squares] = {}
        self.roots: dict[Array, Root] = {}
        self._is_rewriting = False

    def place(self, op: Op, inputs: Sequence[Array], types: list[Type]) -> Sequence[Array]:
        is_float = len(types) == 1 and types[0][0] == dtypes.float32 and all(x.is_static for x in inputs)
        if self._is_rewriting or not is_float or not (like := Array(*types[0])).is_static:
            return super().place(op, inputs, types)
        self._is_rewriting = True
        squares = self._squares(op, inputs, like)
        if squares and isinstance(op, Sum | Mean):
            scale, mean = self._scaled(squares, like)
            y: Array | None = mean * scale * (scale * squares.factor)
        else:
            y = self._of_squares(op, inputs, like) or self._of_root(op, inputs, like)
        self._is_rewriting = False
        y = y or super().place(op, inputs, types)[0]
        if squares:
            self.squares[y] = squares
        return [y]

    def _squares(self, op: Op, inputs: Sequence[Array], like: Array) -> Squares | None:
        if isinstance(op, Square) or (isinstance(op, Mul) and inputs[0] is inputs[1]):
            return Squares((inputs[0],))
        if isinstance(op, SquaredDifference):
            return Squares((inputs[0] - inputs[1],))
        known = [self.squares[x] for x in inputs if x in self.squares]
        if not known:
            return None
        first = known[0]
        if isinstance(op, Reshaping):
            return first if first.axes else first._replace(parts=tuple(self._shaped(x, like) for x in first.parts))
        if first.epsilon:
            return None
        if isinstance(op, Sum | Mean) and not first.axes:
            count = math.prod(inputs[0].static_shape[axis] for axis in op.axes) if isinstance(op, Sum) else 1
            return first._replace(axes=op.axes, factor=first.factor * count) if count <= MAX_FACTOR else None
        if any(x.size != like.size for x in inputs if x in self.squares):
            return None
        if isinstance(op, Add) and len(known) == 2:
            is_plain = all(each == Squares(each.parts) and each.parts[0].shape == like.shape for each in known)
            return (
                Squares(first.parts + known[1].parts) if is_plain and len(first.parts + known[1].parts) <= 4 else None
            )
        number = op.low if isinstance(op, Clamp) and op.high == math.inf else inputs[-1].splat
        number = inputs[0].splat if number is None and not isinstance(op, Div) else number
        if not number or not 0 < number <= MAX_FACTOR:
            return None
        if isinstance(op, Mul | Div):
            factor = first.factor * number if isinstance(op, Mul) else first.factor / number
            return first._replace(factor=factor) if 1 / MAX_FACTOR <= factor <= MAX_FACTOR else None
        if isinstance(op, Add | Maximum | Clamp) and number / first.factor <= FLOAT16_MAX:
            return first._replace(epsilon=number, is_floor=not isinstance(op, Add))
        return None

    def _shaped(self, x: Array, like: Array) -> Array:
        return self.reshape(x, like.static_shape)

    def _scaled(self, squares: Squares, like: Array) -> tuple[Array, Array]:
        """A scale and a mean, such that the value is factor * mean * scale²."""
        parts, axes, epsilon = squares.parts, squares.axes, squares.epsilon / squares.factor
        least = max(math.sqrt(epsilon), FLOAT16_MIN)
        peak = self.max(functools.reduce(self.maximum, map(self.abs, parts)), axes, keep_dims=True)
        scale = self.maximum(peak * (1 / HEADROOM), least)
        total = functools.reduce(self.add, [self.square(x / scale) for x in parts])
        mean = self.mean(total, axes, keep_dims=True)
        if epsilon:
            term = self.square(least / scale) * (epsilon / least**2)
            mean = self.maximum(mean, term) if squares.is_floor else mean + term
            if epsilon / least**2 < FLOAT16_MIN:  # even scaled, the epsilon is lost
                mean = self.select(self.equal(mean, 0), FLOAT16_MIN, mean)
        return self._shaped(scale, like), self._shaped(mean, like)

    def _of_squares(self, op: Op, inputs: Sequence[Array], like: Array) -> Array | None:
        squares = self.squares.get(inputs[0]) if inputs and inputs[0].size == like.size else None
        power = inputs[1].splat if isinstance(op, Pow) else ROOTS.get(type(op))
        if squares is None or not (isinstance(op, Log) or power in (0.5, -0.5)):
            return None
        scale, mean = self._scaled(squares, like)
        if power is None:
            return self.log(mean) + self.log(scale) * 2 + math.log(squares.factor)
        root = self.sqrt(mean) if power > 0 else self.rsqrt(mean)
        return self._noted(Root(scale, (root * squares.factor**power,), power < 0))

    def _noted(self, root: Root) -> Array:
        first, *others = root.factors
        y = functools.reduce(self.mul, others, first / root.scale if root.is_inverse else first * root.scale)
        self.roots[y] = root
        return y

    def _of_root(self, op: Op, inputs: Sequence[Array], like: Array) -> Array | None:
        if isinstance(op, Reshaping) and (root := self.roots.get(inputs[0])) and len(root.factors) == 1:
            scale, factor = (self._shaped(x, like) for x in (root.scale, *root.factors))
            return self._noted(Root(scale, (factor,), root.is_inverse))
        if isinstance(op, Div) and (root := self.roots.get(inputs[1])) and not root.is_inverse:
            return self._times_inverse(inputs[0], Root(root.scale, (1 / root.factors[0],), True))
        for x, y in [inputs, inputs[::-1]] if isinstance(op, Mul) else []:
            if (root := self.roots.get(y)) and root.is_inverse:
                return self._times_inverse(x, root)
        return None

    def _times_inverse(self, x: Array, root: Root) -> Array:
        """A constant, such as a normalisation's gamma, waits for the data."""
        if x.constant:
            return self._noted(root._replace(factors=(*root.factors, x)))
        return functools.reduce(self.mul, root.factors, x / root.scale)
