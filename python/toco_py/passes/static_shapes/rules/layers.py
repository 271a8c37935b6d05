"""Elementwise ops, layers, and other ops that treat each row on its own."""

from __future__ import annotations

from toco_py.analysis.bounds import integer_bounds
from toco_py.ir import dims, dtypes
from toco_py.ir.op import Op
from toco_py.ops import bitwise, blocks, complex_numbers, custom, elementwise, image, indexing, linear, shapes, windows
from toco_py.passes.static_shapes.builder import Padded
from toco_py.passes.static_shapes.extents import Extent
from toco_py.passes.static_shapes.padder import Padder, PaddingRules
from toco_py.passes.static_shapes.rules.movement import padded_by

# With integers, these fail on some values of their second operand.
PARTIAL = (elementwise.Div, elementwise.FloorDiv, elementwise.FloorMod, elementwise.Pow)

rules = PaddingRules()


@rules(elementwise.Elementwise, complex_numbers.Complex, complex_numbers.Part, custom.AssumedRank, indexing.HashLookup)
def each_element(p: Padder, op: Op, *operands: Padded) -> Padded:
    sizes = p.broadcast_sizes(*(x.sizes for x in operands))
    arrays = [p.stretched(x, sizes) for x in operands]
    if isinstance(op, PARTIAL) and dtypes.is_integer(arrays[1].dtype) and integer_bounds(arrays[1])[0] < 1:
        arrays[1] = p.filled(p.padded(p.broadcast_to(arrays[1], p.bounds(sizes)), sizes), 1)
    return p.padded(p.emit(op, *arrays), sizes)


def _each_row(p: Padder, op: Op, leading: int, *operands: Padded) -> list[Padded] | None:
    """For an op that keeps the leading axes of its first operand, if only those are padded."""
    sizes, arrays = operands[0].sizes[:leading], [x.array for x in operands]
    for x in operands:
        if x.padded_axes and (x.sizes[:leading] != sizes or x.padded_axes[-1] >= leading):
            return None
    if not all(dims.is_static(shape) for _, shape in op.output_types(*arrays)):
        return None
    return [Padded(y, sizes + y.static_shape[leading:]) for y in p.apply(op, arrays)]


@rules(image.Pool, image.Resize, image.LocalResponseNorm, blocks.DepthShuffle, linear.ConvTranspose)
def each_image(p: Padder, op: Op, x: Padded, *others: Padded) -> list[Padded] | None:
    return None if any(other.padded_axes for other in others) else _each_row(p, op, 1, x, *others)


@rules(complex_numbers.Fft, complex_numbers.RealFft, bitwise.Philox)
def each_vector(p: Padder, op: Op, *operands: Padded) -> list[Padded] | None:
    return _each_row(p, op, operands[0].array.rank - 1, *operands)


@rules(shapes.Bitcast)
def bitcast(p: Padder, op: shapes.Bitcast, x: Padded) -> list[Padded] | None:
    return _each_row(p, op, x.array.rank - (op.dtype.itemsize > x.array.dtype.itemsize), x)


@rules(linear.MatMul)
def matmul(p: Padder, op: linear.MatMul, x: Padded, y: Padded) -> Padded:
    batch = p.broadcast_sizes(x.sizes[:-2], y.sizes[:-2])
    inner_axes = x.array.rank - 1 - op.transpose_x, y.array.rank - 2 + op.transpose_y
    inner = p.algebra.common(x.sizes[inner_axes[0]], y.sizes[inner_axes[1]])
    factors = [p.with_size(each, axis, inner) for each, axis in zip((x, y), inner_axes)]
    arrays = [
        p.stretched(Padded(p.filled(each, 0, [axis]), each.sizes), [*batch, *each.sizes[-2:]])
        for each, axis in zip(factors, inner_axes)
    ]
    return p.padded(p.emit(op, *arrays), [*batch, x.sizes[-2 + op.transpose_x], y.sizes[-1 - op.transpose_y]])


@rules(linear.Dense)
def dense(p: Padder, op: Op, x: Padded, weights: Padded, bias: Padded) -> Padded:
    last = x.array.rank - 1
    inner = p.algebra.common(x.sizes[last], weights.sizes[0])
    rows, columns = p.filled(p.with_size(x, last, inner), 0, [last]), p.filled(p.with_size(weights, 0, inner), 0, [0])
    result = p.emit(op, rows, columns, p.with_length(bias.array, 0, weights.lengths[1]))
    return Padded(result, (*x.sizes[:last], weights.sizes[1]))


@rules(linear.Conv)
def convolution(p: Padder, op: linear.Conv, x: Padded, weights: Padded, bias: Padded) -> Padded | None:
    if weights.padded_axes:
        return None
    x = p.with_size(x, x.array.rank - 1, weights.lengths[-2] * op.groups)
    offsets = p.with_length(bias.array, 0, weights.lengths[-1])
    if set(x.padded_axes) <= {0}:
        y = p.emit(op, x.array, weights.array, offsets)
        return Padded(y, (x.sizes[0], *y.static_shape[1:]))
    a, extents = p.algebra, windows.dilated(weights.lengths[:-2], op.dilations)
    amounts: list[tuple[Extent, Extent]] = [] if isinstance(op.padding, str) else list(op.padding)
    for size, extent, stride in zip(x.sizes[1:-1], extents, op.strides) if not amounts else ():
        both = a.maximum(extent - 1 - a.floor_mod(size - 1, stride), 0)
        amounts.append((a.floor_div(both, 2), both - a.floor_div(both, 2)))
    x = padded_by(p, x, [(0, 0), *amounts, (0, 0)], p.constant(0, x.array.dtype))
    spatial = [a.maximum(a.floor_div(n - e, s) + 1, 0) for n, e, s in zip(x.sizes[1:-1], extents, op.strides)]
    sizes = [x.sizes[0], *spatial, weights.lengths[-1]]
    if 0 in p.bounds(sizes):
        return p.zeros(sizes, x.array.dtype)
    # A kernel that transforms whole tiles would spread a NaN from the padding.
    data = p.filled(x, 0, range(1, x.array.rank))
    return p.padded(p.emit(op.replace(padding=windows.no_padding(len(extents))), data, weights.array, offsets), sizes)
