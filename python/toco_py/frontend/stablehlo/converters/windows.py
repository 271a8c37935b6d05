"""Reductions over sliding windows: pools and running totals."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence

from toco_py.errors import Unsupported
from toco_py.frontend.stablehlo import patterns
from toco_py.frontend.stablehlo.bytecode.operations import Region
from toco_py.frontend.stablehlo.converter_map import converts
from toco_py.frontend.stablehlo.converters.convolutions import Axis, as_padding, convolve, pad_window, window_axes
from toco_py.frontend.stablehlo.converters.reductions import from_initial, identity, reduction_kind
from toco_py.frontend.stablehlo.converters.slicing import known, pad, static_ints, strided_slice
from toco_py.frontend.stablehlo.importer import Node
from toco_py.frontend.stablehlo.values import Broadcast, Value, as_size, as_sizes, broadcast, compact, whole
from toco_py.ir import dims, dtypes
from toco_py.ir.dtypes import int32
from toco_py.ir.model import Array, Size
from toco_py.ops import reductions, windows
from toco_py.ops.builder import Builder
from toco_py.ops.image import MaxPool
from toco_py.ops.indexing import CheckIndex
from toco_py.ops.operands import require
from toco_py.ops.windows import SAME

MAX_TAPS = 4096  # of a window that is written out element by element


@converts("reduce_window", takes_broadcasts=True)
def ConvertReduceWindowOperator(b: Builder, node: Node, *operands: Value) -> Sequence[Value]:
    names = ("window_dimensions", "window_strides", "base_dilations", "window_dilations", "padding")
    return _reduce_window(b, node, node.op.regions[0], operands, window_axes(*map(node.op.integers, names)))


@converts("@stablehlo.dynamic_reduce_window", takes_broadcasts=True)
def ConvertDynamicReduceWindowOperator(b: Builder, node: Node, *operands: Value) -> Sequence[Value]:
    window, *steps, amounts = (as_sizes(b, whole(b, vector)) for vector in operands[-5:])
    strides, spreads, dilations = (static_ints(each, "the strides and dilations") for each in steps)
    body = node.importer.module.function(str(node.op.get("called_computations", list)[0]))
    return _reduce_window(b, node, body, operands[:-5], window_axes(window, strides, spreads, dilations, amounts))


def _reduce_window(
    b: Builder, node: Node, body: Region, operands: Sequence[Value], axes: list[Axis]
) -> Sequence[Value]:
    count, first = len(operands) // 2, operands[0]
    if node.is_empty:
        return [b.full(node.shape, 0, node.dtype_of(at)) for at in range(count)]
    initial = [b.cast(whole(b, x), node.dtype_of(at)) for at, x in enumerate(operands[count:])]
    moving = [at for at, a in enumerate(axes) if a != Axis()]
    if count == 1 and isinstance(first, Broadcast) and first.compact.rank == 0:  # the divisor of an average pool
        sizes = as_sizes(b, first.shape)
        least = b.broadcast_to(first.compact, [size if at in moving else 1 for at, size in enumerate(sizes)])
        result = compact(_reduce_window(b, node, body, [least, *initial], axes)[0])
        return [broadcast(result, b.vector([b.dim(result, at) if at in moving else n for at, n in enumerate(sizes)]))]
    inputs = [b.cast(whole(b, x), start.dtype) for x, start in zip(operands, initial)]
    x = inputs[0]
    require(len(axes) == x.rank, f"the window does not fit {x}")
    kind = reduction_kind(body, x.dtype)
    if count == len(moving) == 1 and (running := _running(b, node, body, kind, x, moving[0], axes[moving[0]])):
        return [from_initial(node, body, kind, initial[0], running)]
    if kind is None:
        return _fold_taps(b, inputs, initial, axes, lambda *pair: node.map(body, *pair), initial)
    neutral = b.constant(identity(kind, x.dtype), x.dtype)
    is_pool = dtypes.is_float(x.dtype) and kind in (reductions.Sum, reductions.Max, reductions.Min)
    if is_pool and x.rank == 4 and moving and set(moving) <= {1, 2} and _can_pool(kind, axes[1:3], x.shape[3]):
        x, moving = _pool(b, kind, x, axes[1:3], neutral), []
    elif is_pool and x.rank == 4 and moving == [2, 3] and _can_pool(kind, axes[2:], x.shape[1]):  # channels first
        x, moving = b.move_axis(_pool(b, kind, b.move_axis(x, 1, 3), axes[2:], neutral), 3, 1), []
    while moving:  # a box is reduced along one axis after another, or along two neighbours at once
        at = moving[0]
        end = at + 2 if moving[1:2] == [at + 1] else at + 1
        if is_pool and _can_pool(kind, axes[at:end], dims.product(x.shape[end:])):
            x = _pool_axes(b, kind, x, axes, at, end, neutral)
        else:
            end, alone = at + 1, [a if index == at else Axis() for index, a in enumerate(axes)]
            (x,) = _fold_taps(b, [x], [neutral], alone, lambda *pair: node.map(body, *pair))
        del moving[: end - at]
    return [from_initial(node, body, kind, initial[0], x)]


def _running(
    b: Builder, node: Node, body: Region, kind: type[reductions.Reduce] | None, x: Array, at: int, a: Axis
) -> Array | None:
    """cumsum, cummax and the like, which JAX writes as a window that is as long as the axis."""
    margins = [(known(a.window - 1 - long), known(short)) for long, short in ((a.low, a.high), (a.high, a.low))]
    if (a.stride, a.spread, a.dilation) != (1, 1, 1) or (0, 0) not in margins:
        return None
    if known(a.window) != x.shape[at]:
        if isinstance(a.window, int):
            return None
        # Equal sizes may have different symbols, so the run checks that the window covers the axis.
        last = b.emit(CheckIndex(), b.array(b.dim(x, at) - 1, int32), a.window)
        x = b.narrow(x, at, 0, last + 1)
    is_reversed = margins[0] != (0, 0)
    if kind is reductions.Sum:
        return b.emit(reductions.Cumsum(at, reverse=is_reversed), x)
    from toco_py.decompositions.scans import associative_scan

    result = associative_scan(b, b.reverse(x, at) if is_reversed else x, at, lambda *pair: node.map(body, *pair)[0])
    return b.reverse(result, at) if is_reversed else result


def _can_pool(kind: type[reductions.Reduce], axes: Sequence[Axis], channels: dims.Dim) -> bool:
    if not all(isinstance(a.window, int) for a in axes):
        return False
    return isinstance(channels, int) and channels > 0 if kind is reductions.Sum else all(a.dilation == 1 for a in axes)


def _pool_axes(
    b: Builder, kind: type[reductions.Reduce], x: Array, axes: Sequence[Axis], first: int, end: int, neutral: Array
) -> Array:
    """Over one axis, or two neighbours, of data of any rank."""
    sizes, missing = b.dims(x), 2 - (end - first)
    image = b.reshape(x, [math.prod(sizes[:first]), *[1] * missing, *sizes[first:end], math.prod(sizes[end:])])
    pooled = _pool(b, kind, image, [*[Axis()] * missing, *axes[first:end]], neutral)
    return b.reshape(pooled, sizes[:first] + b.dims(pooled)[1 + missing : 3] + sizes[end:])


def _pool(b: Builder, kind: type[reductions.Reduce], x: Array, axes: Sequence[Axis], neutral: Array) -> Array:
    """A sum is a depthwise convolution with ones, which is exact where an average times a count is not."""
    window = static_ints([a.window for a in axes], "the sizes of a window")
    if kind is reductions.Sum:
        channels = static_ints([b.dim(x, 3)], "the channels")[0]
        x = pad_window(b, x, neutral, [Axis(), *[Axis(spread=a.spread) for a in axes], Axis()])
        ones = b.full([*window, 1, channels], 1, x.dtype)
        return convolve(b, x, ones, [a._replace(spread=1) for a in axes], channels)
    if kind is reductions.Min:
        return -_pool(b, reductions.Max, -x, axes, -neutral)
    padding = as_padding(x.shape[1:3], axes)
    if padding != SAME:
        x, padding = pad_window(b, x, neutral, [Axis(), *axes, Axis()]), windows.no_padding(2)
    return b.emit(MaxPool(tuple(window), tuple(a.stride for a in axes), padding), x)


def _taps(b: Builder, padded: Array, axes: Sequence[Axis]) -> list[tuple[list[Size], list[Size], list[int]]]:
    """For each place in the window: the starts, ends and strides of what it reads from the padded data."""
    window = static_ints([a.window for a in axes], "the sizes of a window")
    if math.prod(window) > MAX_TAPS:
        raise Unsupported(f"a window has {math.prod(window)} elements; the limit for this reduction is {MAX_TAPS}")
    spans = [as_size(b, b.maximum(size - a.extent + 1, 0)) for size, a in zip(b.dims(padded), axes)]
    corners = itertools.product(*[range(0, size * a.dilation, a.dilation) for size, a in zip(window, axes)])
    return [(list(at), [start + span for start, span in zip(at, spans)], [a.stride for a in axes]) for at in corners]


def _fold_taps(
    b: Builder,
    inputs: Sequence[Array],
    fill: Sequence[Array],
    axes: Sequence[Axis],
    combine: Callable[..., Sequence[Array]],
    totals: Sequence[Array] = (),
) -> Sequence[Array]:
    padded = [pad_window(b, x, value, axes) for x, value in zip(inputs, fill)]
    for tap in _taps(b, padded[0], axes):
        elements = [strided_slice(b, x, *tap) for x in padded]
        totals = combine(*totals, *elements) if totals else elements
    return totals


@converts("select_and_scatter")
def ConvertSelectAndScatterOperator(b: Builder, node: Node, x: Array, source: Array, initial: Array) -> Array:
    """The gradient of a pool: each window chooses one element, which receives the window's value."""
    select, scatter = node.op.regions
    if patterns.binary_op(scatter) != "add":
        raise Unsupported("only a select_and_scatter that adds can be converted")
    window, strides, amounts = map(node.op.integers, ("window_dimensions", "window_strides", "padding"))
    axes, zero = window_axes(window, strides, [1] * x.rank, [1] * x.rank, amounts), b.constant(0, x.dtype)
    padded, inside = pad_window(b, x, zero, axes), pad_window(b, b.full_like(x, 1), zero, axes) > 0
    taps = _taps(b, padded, axes)
    best, choice = strided_slice(b, padded, *taps[0]), b.constant(-1, int32)
    for index, tap in enumerate(taps):
        element = strided_slice(b, padded, *tap)
        takes = strided_slice(b, inside, *tap) & ((choice < 0) | ~node.map(select, best, element)[0])
        best, choice = b.select(takes, element, best), b.select(takes, index, choice)
    total, reach = initial, [(count - 1) * a.stride + 1 for count, a in zip(b.dims(source), axes)]
    for index, (starts, _, _) in enumerate(taps):
        low = [start - a.low for start, a in zip(starts, axes)]
        high = [size - before - length for size, before, length in zip(b.dims(x), low, reach)]
        total += pad(b, b.select(b.equal(choice, index), source, 0), zero, low, high, [a.stride - 1 for a in axes])
    return total
