"""Reductions, by a known op or by any region."""

from __future__ import annotations

import math
from collections.abc import Sequence

from toco_py.frontend.stablehlo import patterns
from toco_py.frontend.stablehlo.bytecode.operations import Region
from toco_py.frontend.stablehlo.converter_map import converts
from toco_py.frontend.stablehlo.importer import Node
from toco_py.ir import dtypes
from toco_py.ir.dtypes import DType, int32
from toco_py.ir.model import Array, Size
from toco_py.ops import reductions
from toco_py.ops.builder import Builder

KINDS: dict[str | None, type[reductions.Reduce]] = {
    "add": reductions.Sum,
    "multiply": reductions.Prod,
    "maximum": reductions.Max,
    "minimum": reductions.Min,
}
KINDS_ON_BOOLEANS: dict[str | None, type[reductions.Reduce]] = {
    **dict.fromkeys(["or", "add", "maximum"], reductions.AnyOf),
    **dict.fromkeys(["and", "multiply", "minimum"], reductions.AllOf),
}


def reduction_kind(body: Region, dtype: DType) -> type[reductions.Reduce] | None:
    if dtype.kind == "c" and patterns.binary_op(body) != "add":
        return None
    return (KINDS_ON_BOOLEANS if dtype == dtypes.bool_ else KINDS).get(patterns.binary_op(body))


def identity(kind: type[reductions.Reduce], dtype: DType) -> float:
    return kind((), False).identity(dtype)


def from_initial(
    node: Node, body: Region, kind: type[reductions.Reduce] | None, initial: Array, result: Array
) -> Array:
    """The result of a reduction that started from its identity, had it started from `initial`."""
    return result if kind and initial.splat == identity(kind, result.dtype) else node.map(body, initial, result)[0]


@converts("reduce")
def ConvertReduceOperator(b: Builder, node: Node, *operands: Array) -> Sequence[Array]:
    count, (body,), axes = len(operands) // 2, node.op.regions, sorted(node.op.integers("dimensions"))
    widened = [b.cast(x, node.dtype_of(at % count)) for at, x in enumerate(operands)]
    inputs, initial = widened[:count], widened[count:]
    if kind := reduction_kind(body, inputs[0].dtype):
        return [from_initial(node, body, kind, initial[0], b.reduce(kind, inputs[0], axes))]
    if search := _arg_reduction(node, axes, inputs, initial):
        x = b.cast(inputs[0], int32) if inputs[0].dtype == dtypes.bool_ else inputs[0]
        index = b.cast(b.emit(search(axes[0], int32), x), inputs[1].dtype)
        return [b.cast(b.reduce(search.extreme, x, axes), inputs[0].dtype), index]
    return _reduce_in_pairs(b, node, axes, inputs, initial)


def _arg_reduction(
    node: Node, axes: list[int], inputs: list[Array], initial: list[Array]
) -> type[reductions.ArgReduce] | None:
    """The op, if this is JAX's argmax or argmin: a reduction of values beside their indices."""
    module, (body,) = node.importer.module, node.op.regions
    iota = module.producers.get(node.op.operands[1])
    if len(inputs) != 2 or iota is None or not iota.name.endswith("iota") or [iota.integer("iota_dimension")] != axes:
        return None
    terms = [patterns.term(module, body, value) for value in body.results]
    dtype = inputs[0].dtype
    for direction, search in (("GT", reductions.ArgMax), ("LT", reductions.ArgMin)):
        start = direction == "LT" if dtype == dtypes.bool_ else identity(search.extreme, dtype)
        for wins in (("or", (direction, 0, 2), ("NE", 0, 0)), (direction, 0, 2)):
            wins_or_is_first = ("or", wins, ("and", ("EQ", 0, 2), ("LT", 1, 3)))
            if terms == [("select", wins, 0, 2), ("select", wins_or_is_first, 1, 3)]:
                return search if [x.splat for x in initial] == [start, 0] else None
    return None


def _reduce_in_pairs(
    b: Builder, node: Node, axes: list[int], inputs: Sequence[Array], initial: Sequence[Array]
) -> Sequence[Array]:
    """Each element takes in its neighbour at a distance of 1, 2, 4..., until the first holds them all."""
    from toco_py.decompositions.scans import for_powers_of_two

    sizes = b.dims(inputs[0])
    kept = [axis for axis in range(len(sizes)) if axis not in axes]
    shape = [math.prod(sizes[axis] for axis in group) for group in (axes, kept)]
    rows = [
        b.pad(b.reshape(b.transpose(x, axes + kept), shape), [(1, 0), (0, 0)], first)
        for x, first in zip(inputs, initial)
    ]
    length = shape[0] + 1

    def step(span: Size, *now: Array) -> list[Array]:
        later = b.range(0, length) + span
        combined = node.map(node.op.regions[0], *now, *[b.gather(x, b.minimum(later, length - 1)) for x in now])
        return [b.select(b.expand_dims(later < length, 1), new, old) for new, old in zip(combined, now)]

    return [b.reshape(b.pick(x, 0), [sizes[axis] for axis in kept]) for x in for_powers_of_two(b, length, step, *rows)]
