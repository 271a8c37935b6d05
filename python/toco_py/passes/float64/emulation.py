"""Emulates in int64 the operators that need all the digits of float64, and refuses the rest."""

from __future__ import annotations

from collections.abc import Sequence

from toco_py.decompositions import decompose
from toco_py.ir import dtypes
from toco_py.ir.dtypes import float64
from toco_py.ir.model import Array, Graph, Type
from toco_py.ir.op import Op, Replacement
from toco_py.ops import activations, elementwise, reductions, shapes
from toco_py.ops.builder import Builder
from toco_py.ops.complex_numbers import Complex
from toco_py.ops.control import ControlFlow
from toco_py.ops.custom import AssumedRank, Foreign
from toco_py.ops.state import AssignVariable
from toco_py.passes.float64 import NeedsFloat64, softfloat
from toco_py.passes.rewriter import Rewriter, Rules
from toco_py.support.formatting import counted

_NO_ARITHMETIC = (shapes.Shape, shapes.Bitcast, AssumedRank, Complex, ControlFlow, Foreign, AssignVariable)

emulations = Rules()


def needs_arithmetic(op: Op, inputs: Sequence[Array], has_64_bits: bool) -> bool:
    """Whether the op does more with float64 than the runtime can."""
    if isinstance(op, elementwise.Cast):
        if has_64_bits:
            return (inputs[0].dtype, op.dtype) == (dtypes.uint64, float64)
        return inputs[0].dtype == float64 and not dtypes.is_float(op.dtype)
    return not (op.moves or isinstance(op, _NO_ARITHMETIC)) and any(x.dtype == float64 for x in inputs)


def can_emulate(op: Op, inputs: Sequence[Array]) -> bool:
    if isinstance(op, elementwise.Pow | elementwise.FloorMod):
        number = inputs[1].splat
        return number is not None and 1 <= number <= 2**31 and number % 1 == 0
    return bool(emulations[type(op)])


class _Emulator(Rewriter):
    def __init__(self, has_64_bits: bool) -> None:
        super().__init__(emulations)
        self.has_64_bits = has_64_bits
        self.refused: dict[str, Op] = {}

    def place(self, op: Op, inputs: Sequence[Array], types: list[Type]) -> Sequence[Array]:
        if needs_arithmetic(op, inputs, self.has_64_bits):
            rules = self.rules[type(op)] if self.has_64_bits and can_emulate(op, inputs) else []
            if (outputs := self.rewritten(rules, op, inputs, types)) is not None:
                return outputs
            self.refused.setdefault(self.source, op)
        return Builder.place(self, op, inputs, types)


def emulate(graph: Graph, has_64_bits: bool) -> Graph:
    emulator = _Emulator(has_64_bits)
    graph = emulator.sweep(graph)
    if refused := emulator.refused:
        node, op = next(iter(refused.items()))
        others = f" (and {counted(len(refused) - 1, 'more node')})" if len(refused) > 1 else ""
        raise NeedsFloat64(
            f"node {node!r}{others}: the runtime cannot compute {type(op).__name__} in float64. "
            "If float32's 7 digits are enough there, add --float64_as_float32, and check the result with --validate.",
            refused,
        )
    return graph


@emulations(elementwise.Add)
def add(b: Builder, op: Op, x: Array, y: Array) -> Array:
    return softfloat.add(b, x, y)


@emulations(elementwise.Sub)
def subtract(b: Builder, op: Op, x: Array, y: Array) -> Array:
    return softfloat.add(b, x, -y)


@emulations(elementwise.Mul)
def multiply(b: Builder, op: Op, x: Array, y: Array) -> Array:
    return softfloat.multiply(b, x, y)


@emulations(elementwise.Div)
def divide(b: Builder, op: Op, x: Array, y: Array) -> Array:
    return softfloat.divide(b, x, y)


@emulations(elementwise.Sqrt)
def square_root(b: Builder, op: Op, x: Array) -> Array:
    return softfloat.square_root(b, x)


@emulations(elementwise.FloorMod)
def modulo_whole_number(b: Builder, op: Op, x: Array, y: Array) -> Array:
    rest = softfloat.remainder(b, x, int(y.value.flat[0]))
    return b.select(rest < 0, rest + y, rest)


@emulations(elementwise.Cast)
def cast_unsigned(b: Builder, op: Op, x: Array) -> Array:
    bits = softfloat.bits_of(b, x)
    low = bits % (1 << 32)
    return b.cast(bits - low, float64) + b.select(bits < 0, b.constant(2.0**64, float64), 0) + b.cast(low, float64)


@emulations(elementwise.Neg)
def negate(b: Builder, op: Op, x: Array) -> Array:
    return softfloat.from_bits(b, softfloat.bits_of(b, x) + softfloat.SIGN_BIT)


@emulations(elementwise.Abs)
def absolute(b: Builder, op: Op, x: Array) -> Array:
    return softfloat.from_bits(b, softfloat.magnitude(b, x))


@emulations(elementwise.Square, elementwise.SquaredDifference, elementwise.Sign, elementwise.NotEqual)
@emulations(elementwise.Pow, elementwise.Rsqrt, activations.Clamp)
def expand(b: Builder, op: Op, *inputs: Array) -> Replacement | None:
    return decompose(b, op, *inputs)


@emulations(elementwise.Floor, elementwise.Ceil)
def round_one_way(b: Builder, op: Op, x: Array) -> Array:
    whole = softfloat.truncate(b, x)
    is_short, step = (x < whole, -1) if isinstance(op, elementwise.Floor) else (x > whole, 1)
    return b.select(is_short, b.cast(b.cast(whole, dtypes.int64) + step, float64), whole)


@emulations(elementwise.Round)
def round_to_even(b: Builder, op: Op, x: Array) -> Array:
    size, whole_from = b.abs(x), float(softfloat.EXPONENT_UNIT)
    rounded = b.select(size < whole_from, size + whole_from - whole_from, size)
    return softfloat.signed(b, softfloat.bits_of(b, rounded), softfloat.is_negative(b, x))


@emulations(elementwise.Less, elementwise.LessEqual, elementwise.Equal)
def compare(b: Builder, op: Op, x: Array, y: Array) -> Array:
    holds = b.emit(op, softfloat.order_key(b, x), softfloat.order_key(b, y))
    return holds & ~softfloat.is_nan(b, x) & ~softfloat.is_nan(b, y)


@emulations(elementwise.Maximum, elementwise.Minimum)
def extremum(b: Builder, op: Op, x: Array, y: Array) -> Array:
    return b.select((x > y if isinstance(op, elementwise.Maximum) else x < y) | softfloat.is_nan(b, x), x, y)


@emulations(reductions.Max, reductions.Min)
def reduce_extreme(b: Builder, op: Op, x: Array) -> Array:
    side = 1 if isinstance(op, reductions.Max) else -1
    extreme = b.emit(op, b.select(softfloat.is_nan(b, x), side * softfloat.NAN, softfloat.order_key(b, x)))
    bound = b.maximum if side > 0 else b.minimum  # the extreme of nothing is infinite
    return softfloat.from_order_key(b, bound(extreme, -side * softfloat.INFINITY))


@emulations(reductions.ArgReduce)
def find_extreme(b: Builder, op: Op, x: Array) -> Array:
    return b.emit(op, softfloat.order_key(b, x))


@emulations(reductions.TopK)
def top_k(b: Builder, op: Op, x: Array, k: Array) -> list[Array]:
    keys, indices = b.apply(op, [softfloat.order_key(b, x), k])
    return [softfloat.from_order_key(b, keys), indices]


@emulations(reductions.Sum, reductions.Mean)
def total(b: Builder, op: reductions.Reduce, x: Array) -> Array:
    result = softfloat.total(b, op, x)
    return result / b.cast(count_reduced(b, op, x), float64) if isinstance(op, reductions.Mean) else result


def count_reduced(b: Builder, op: reductions.Reduce, x: Array) -> Array:
    return b.prod(b.vector([b.dim(x, axis) for axis in op.axes]))
