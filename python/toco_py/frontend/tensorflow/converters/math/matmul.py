"""Matrix products and Einsum."""

from __future__ import annotations

from collections.abc import Sequence

from toco_py.decompositions.complex_numbers import conjugate
from toco_py.decompositions.einsum import contract
from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ops.builder import Builder
from toco_py.ops.operands import require


@converts("MatMul")
def ConvertMatMulOperator(b: Builder, node: Node, x: Array, y: Array) -> Array:
    require(x.rank == y.rank == 2, f"both operands must be matrices, not {x} and {y}")
    adjoint_x, adjoint_y = node.attr("adjoint_a", False), node.attr("adjoint_b", False)  # names that TOCO took
    x, y = conjugate(b, x) if adjoint_x else x, conjugate(b, y) if adjoint_y else y
    return b.matmul(x, y, node.attr("transpose_a") or adjoint_x, node.attr("transpose_b") or adjoint_y)


@converts("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def ConvertBatchMatMulOperator(b: Builder, node: Node, x: Array, y: Array) -> Array:
    if node.op == "BatchMatMulV3":
        x, y = b.cast(x, node.dtype("Tout")), b.cast(y, node.dtype("Tout"))
    adj_x, adj_y = node.attr("adj_x"), node.attr("adj_y")
    return b.matmul(conjugate(b, x) if adj_x else x, conjugate(b, y) if adj_y else y, adj_x, adj_y)


@converts("SparseMatMul")
def ConvertSparseMatMulOperator(b: Builder, node: Node, x: Array, y: Array) -> Array:
    """Both operands are dense; the name is a hint that they hold many zeros."""
    x, y = b.cast(x, dtypes.float32), b.cast(y, dtypes.float32)
    return b.matmul(x, y, node.attr("transpose_a"), node.attr("transpose_b"))


@converts("Einsum")
def ConvertEinsumOperator(b: Builder, node: Node, *operands: Array) -> Array:
    terms, result = _einsum_labels(node.attr("equation"), operands)
    reduced: list[tuple[Array, str]] = []
    for index, (x, labels) in enumerate(zip(operands, terms)):
        x, labels = _take_diagonals(b, x, labels)
        needed = result + "".join(terms[:index] + terms[index + 1 :])
        x = b.sum(x, [axis for axis, label in enumerate(labels) if label not in needed])
        reduced.append((x, "".join(label for label in labels if label in needed)))
    x, labels = reduced[0] if len(operands) == 1 else contract(b, *reduced[0], *reduced[1], result=result)
    return b.transpose(x, map(labels.index, result))


def _einsum_labels(equation: str, operands: Sequence[Array]) -> tuple[list[str], str]:
    """One label for each axis of each operand and of the result, with ellipses expanded."""
    left, result = equation.replace(" ", "").split("->")
    terms = left.split(",")
    require(len(terms) == len(operands) <= 2, f"the equation {equation!r} does not fit the operands")
    counts = [x.rank - len(term) + 3 if "..." in term else 0 for x, term in zip(operands, terms)]
    extra = "".join(chr(0x100 + index) for index in range(max(counts)))
    terms = [term.replace("...", extra[len(extra) - count :]) for term, count in zip(terms, counts)]
    require([len(term) for term in terms] == [x.rank for x in operands], f"{equation!r} does not fit the ranks")
    return terms, result.replace("...", extra)


def _take_diagonals(b: Builder, x: Array, labels: str) -> tuple[Array, str]:
    while repeated := next((label for label in labels if labels.count(label) > 1), None):
        pair = [labels.index(repeated), labels.rindex(repeated)]
        others = [axis for axis in range(x.rank) if axis not in pair]
        steps = b.range(0, b.dim(x, pair[0]))
        x = b.gather_nd(b.transpose(x, pair + others), b.stack([steps, steps], 1))
        labels = repeated + "".join(labels[axis] for axis in others)
    return x, labels
