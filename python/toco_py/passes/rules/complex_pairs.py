"""Every op on complex arrays becomes ops on their parts.

Each result is joined again, and the next op takes it apart for free, so only a graph's inputs and outputs stay complex.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from toco_py.decompositions import decompose, has_decomposition
from toco_py.decompositions.complex_numbers import Pair, equal
from toco_py.errors import Unsupported
from toco_py.ir import dtypes
from toco_py.ir.model import Array, Graph
from toco_py.ir.op import Op, Replacement
from toco_py.ops import control, elementwise, indexing, linear, linear_algebra, reductions, segments, shapes
from toco_py.ops.builder import Builder
from toco_py.ops.complex_numbers import Complex, Part, is_complex, part_dtype
from toco_py.passes.rewriter import Rules

rewrites = Rules()

LINEAR = (elementwise.Add, elementwise.Sub, elementwise.Neg, reductions.Sum, reductions.Mean, reductions.Cumsum)
LINEAR_AT_INDICES = (indexing.ScatterNd, segments.SegmentSum)


@rewrites(Op)
def compute_with_parts(b: Builder, op: Op, *inputs: Array) -> Replacement | None:
    for x in inputs:
        if x.dtype.kind == "c":
            break
    else:
        return None
    if isinstance(op, Part | shapes.Bitcast | elementwise.Cast) or op.subgraphs or not op.foldable:
        return None
    result = _result(b, op, [Pair.of(b, x) if is_complex(x) else x for x in inputs])
    if result is not None:
        return result.joined(b) if isinstance(result, Pair) else result
    if not has_decomposition(op) or isinstance(op, elementwise.Elementwise | linear_algebra.Cholesky):
        raise Unsupported(f"{op} of complex numbers cannot be converted; write it with real and imaginary parts")
    return decompose(b, op, *inputs)


def _result(b: Builder, op: Op, operands: list[Any]) -> Pair | Array | None:
    from toco_py.decompositions.complex_functions import FORMULAS  # few graphs need them

    if type(op) in FORMULAS:
        return FORMULAS[type(op)](b, *operands)
    z = operands[0]
    if isinstance(op, linear.MatMul):
        return Pair.product(z, operands[1], lambda x, y: b.emit(op, x, y))
    if isinstance(op, reductions.Prod):
        return Pair.on_circle(b, b.sum(z.angle(b), op.axes, op.keep_dims)).map(b.mul, b.emit(op, z.magnitude(b)))
    if isinstance(op, shapes.Shape):
        return b.shape(z.real)
    if isinstance(op, indexing.Where):
        return b.where(~equal(b, z, 0))
    if op.moves or isinstance(op, LINEAR + LINEAR_AT_INDICES):
        return Pair(*(b.emit(op, *[getattr(x, part, x) for x in operands]) for part in ("real", "imag")))
    return None


@rewrites(elementwise.Cast)
def cast_parts(b: Builder, op: elementwise.Cast, x: Array) -> Array | None:
    if op.dtype.kind == "c" and is_complex(x):
        return Pair.of(b, x).map(b.cast, part_dtype(op.dtype)).joined(b)
    if op.dtype.kind == "c":
        real = b.cast(x, part_dtype(op.dtype))
        return Pair(real, b.full_like(real, 0)).joined(b)
    if is_complex(x):
        return ~equal(b, Pair.of(b, x), 0) if op.dtype == dtypes.bool_ else b.cast(Pair.of(b, x).real, op.dtype)
    return None


def _split(b: Builder, arrays: Sequence[Array]) -> list[Array]:
    pairs = [Pair.of(b, x) if is_complex(x) else x for x in arrays]
    return [part for x in pairs for part in ((x.real, x.imag) if isinstance(x, Pair) else (x,))]


def _joined(b: Builder, parts: Sequence[Array], like: Sequence[Array]) -> list[Array]:
    remaining = iter(parts)
    return [b.emit(Complex(), next(remaining), next(remaining)) if is_complex(x) else next(remaining) for x in like]


@rewrites(control.If)
def branch_on_parts(b: Builder, op: control.If, predicate: Array, *captures: Array) -> list[Array] | None:
    """Captured arrays need no care: a branch reads the parts that they were joined from."""
    results = op.then_branch.outputs
    if not any(map(is_complex, results)):
        return None

    def branch(graph: Graph) -> control.Body:
        return lambda: _split(b, b.inline(graph, captures))

    return _joined(b, control.cond(b, predicate, branch(op.then_branch), branch(op.else_branch)), results)


@rewrites(control.While)
def loop_on_parts(b: Builder, op: control.While, *operands: Array) -> list[Array] | None:
    initial, captures = operands[: len(op.body.outputs)], operands[len(op.body.outputs) :]
    if not any(map(is_complex, initial)):
        return None

    def run(graph: Graph, parts: Sequence[Array]) -> list[Array]:
        return _split(b, b.inline(graph, [*_joined(b, parts, initial), *captures]))

    kept = [x.shape for x in op.body.inputs[: len(initial)] for _ in range(1 + is_complex(x))]
    results = control.while_loop(
        b, lambda *parts: run(op.condition, parts)[0], lambda *parts: run(op.body, parts), _split(b, initial), kept
    )
    return _joined(b, results, initial)
