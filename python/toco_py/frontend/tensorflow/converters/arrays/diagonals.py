"""Diagonals and bands of matrices."""

from __future__ import annotations

import math

from toco_py.decompositions.linear_algebra import band_part, diagonal_numbers
from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.graph.node import Node, constant_ints
from toco_py.ir import dims, dtypes
from toco_py.ir.model import Array, Operand, Size
from toco_py.ops.builder import Builder
from toco_py.ops.operands import require


class Band:
    """Diagonals `high` down to `low`, packed as rows of equal length. The main diagonal is number 0."""

    def __init__(self, b: Builder, node: Node, k: Array | None) -> None:
        bounds = [0] if k is None else constant_ints(k, "the diagonal index")
        require(len(bounds) in (1, 2) and bounds[0] <= bounds[-1], f"{bounds} is not a range of diagonals")
        self.b, self.low, self.high = b, bounds[0], bounds[-1]
        self.count = self.high - self.low + 1
        self.packed_rank = 1 if self.count == 1 else 2
        self.above, self.below = node.attr("align", "LEFT_LEFT").split("_")

    def longest(self, rows: Size, columns: Size) -> Array:
        return self.b.minimum(rows + min(self.high, 0), columns - max(self.low, 0))

    def lengths_and_gaps(self, numbers: Array, rows: Size, columns: Size) -> tuple[Array, Array]:
        """The length of each diagonal, and the padding before it."""
        b = self.b
        lengths = b.minimum(rows + b.minimum(numbers, 0), columns - b.maximum(numbers, 0))
        is_right = b.select(numbers >= 0, int(self.above == "RIGHT"), int(self.below == "RIGHT"))
        return lengths, (self.longest(rows, columns) - lengths) * is_right

    def written(self, packed: Array, rows: Size, columns: Size, elsewhere: Array) -> Array:
        b, longest = self.b, self.longest(rows, columns)
        expected = (self.count, *(dims.fresh() if size is None else size for size in longest.elements()))[
            -self.packed_rank :
        ]
        require(dims.compatible(packed.shape[-self.packed_rank :], expected), f"diagonals {packed} do not fit")
        numbers = diagonal_numbers(b, rows, columns)
        inside = (numbers >= self.low) & (numbers <= self.high)
        if self.count == 1:  # one value for each row
            before = max(-self.low, 0)
            by_row = b.pad(packed, [(0, 0)] * (packed.rank - 1) + [(before, rows - longest - before)])
            return b.select(inside, b.expand_dims(by_row, -1), elsewhere)
        along = b.minimum(b.expand_dims(b.range(0, rows), 1), b.range(0, columns))
        places = (self.high - numbers) * longest + along + self.lengths_and_gaps(numbers, rows, columns)[1]
        flat = b.reshape(packed, [*b.dims(packed)[:-2], longest * self.count])
        return b.select(inside, b.gather(flat, b.select(inside, places, 0), -1), elsewhere)

    def read(self, x: Array, padding: Operand) -> Array:
        b = self.b
        *batch, rows, columns = b.dims(x)
        numbers = b.expand_dims(b.range(self.high, self.low - 1, -1), 1) if self.count > 1 else b.vector([self.low])
        lengths, gaps = self.lengths_and_gaps(numbers, rows, columns)
        along = b.range(0, self.longest(rows, columns)) - gaps
        places = (along - b.minimum(numbers, 0)) * columns + along + b.maximum(numbers, 0)
        flat = b.reshape(x, [*batch, rows * columns])
        if self.count == 1:
            return b.gather(flat, places, -1)
        inside = (along >= 0) & (along < lengths)
        return b.select(inside, b.gather(flat, b.select(inside, places, 0), -1), padding)


@converts("MatrixDiag", "MatrixDiagV2", "MatrixDiagV3")
def ConvertMatrixDiagOperator(b: Builder, node: Node, packed: Array, k: Array | None = None, *others: Array) -> Array:
    band, longest = Band(b, node, k), b.dim(packed, -1)
    rows, columns, padding = others or (*[b.constant(-1, dtypes.int32)] * 2, b.constant(0, packed.dtype))
    min_rows, min_columns = longest - min(band.high, 0), longest + max(band.low, 0)
    if rows.splat == columns.splat == -1:
        rows = columns = b.maximum(min_rows, min_columns)
    else:
        square = b.select(b.equal(rows, -1) & b.equal(columns, -1), b.maximum(min_rows, min_columns), 0)
        rows, columns = (
            size if size.splat not in (None, -1) else b.select(b.equal(size, -1), b.maximum(smallest, square), size)
            for size, smallest in ((rows, min_rows), (columns, min_columns))
        )
    return band.written(packed, rows, columns, padding)


@converts("MatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3")
def ConvertMatrixSetDiagOperator(b: Builder, node: Node, x: Array, packed: Array, k: Array | None = None) -> Array:
    return b.refine(Band(b, node, k).written(packed, b.dim(x, -2), b.dim(x, -1), x), x.shape)


@converts("MatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3")
def ConvertMatrixDiagPartOperator(
    b: Builder, node: Node, x: Array, k: Array | None = None, padding: Operand = 0
) -> Array:
    return Band(b, node, k).read(x, padding)


@converts("Diag")
def ConvertDiagOperator(b: Builder, node: Node, x: Array) -> Array:
    return b.reshape(ConvertMatrixDiagOperator(b, node, b.reshape(x, [-1])), b.dims(x) * 2)


@converts("DiagPart")
def ConvertDiagPartOperator(b: Builder, node: Node, x: Array) -> Array:
    half = x.rank // 2
    require(half and dims.compatible(x.shape[:half], x.shape[half:]), f"the shape of {x} must be one shape twice")
    size = math.prod(b.dims(x)[:half])
    return b.reshape(b.gather(b.reshape(x, [-1]), b.range(0, size) * (size + 1)), b.dims(x)[:half])


@converts("MatrixBandPart")
def ConvertMatrixBandPartOperator(b: Builder, node: Node, x: Array, below: Array, above: Array) -> Array:
    return band_part(b, x, b.vector(below), b.vector(above))
