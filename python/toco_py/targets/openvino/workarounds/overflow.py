"""The runtime computes int64, uint32 and uint64 as int32. A run in which that would change a value is made to fail."""

from __future__ import annotations

from toco_py.analysis.dataflow import downstream
from toco_py.ir import dims, dtypes
from toco_py.ir.dtypes import float32, int32, int64, uint32, uint64
from toco_py.ir.model import Array, Graph, Model, Operator
from toco_py.ir.op import Op
from toco_py.ops import elementwise, reductions, segments
from toco_py.ops.bitwise import BitwiseOr, LeftShift
from toco_py.ops.builder import Builder
from toco_py.ops.elementwise import Cast
from toco_py.ops.indexing import ScatterNd, Where
from toco_py.ops.linear import MatMul
from toco_py.ops.shapes import Reshaping
from toco_py.ops.slicing import Slice
from toco_py.ops.state import RandomUniform
from toco_py.passes.rewriter import NodeRewriter, Rewriter, Rules, each_graph
from toco_py.targets.openvino.ops import Checked, native

SMALL_STEP = 1 << 16  # adding no more than this to an index cannot overflow
ROUNDING = 2.0**20  # an estimate in float32 is closer than this to a result that did not wrap
MAX_SEARCH_DEPTH = 12

_EXTREMES = (reductions.Max, reductions.Min, segments.SegmentMax, segments.SegmentMin)
_SHIFTING = (elementwise.Add, elementwise.Sub, elementwise.Mul, elementwise.Maximum, elementwise.Minimum)

checks = Rules()


def check_overflow(model: Model) -> Model:
    return each_graph(model, _with_checks)


def _with_checks(graph: Graph) -> Graph:
    graph = _with_checked_extremes(graph)
    if any(_may_overflow(operator) for operator in graph.walk()):
        graph = Rewriter(checks).sweep(graph)
    # A cast to float reads an input before it is narrowed.
    narrowed = {x for each in graph.operators if not _is_cast_to_float(each.op) for x in each.inputs}
    wide = [x for x in graph.inputs if x.dtype in (int64, uint64) and (x in narrowed or x in graph.outputs)]
    if not wide:
        return graph
    with Builder() as b:
        checked = {}
        for x in wide:
            b.source = x.name
            checked[x] = _checked(b, x, _is_far(b, x, b.cast(x, float32)))
        return b.finish(graph.inputs, b.inline(graph, [checked.get(x, x) for x in graph.inputs]))


def _with_checked_extremes(graph: Graph) -> Graph:
    """The int64 extreme of nothing is held as that of int32. It compares rightly, but must not be cast or returned."""
    operators = list(graph.walk())
    extremes = [each.outputs[0] for each in operators if _may_be_extreme_of_nothing(each)]
    suspects = downstream(extremes, operators, _keeps_magnitude)
    casts = {each.source for each in operators if type(each.op) is Cast and each.inputs[0] in suspects}
    if not casts and suspects.isdisjoint(graph.outputs):
        return graph
    with NodeRewriter(casts, _check_cast_of_extreme) as b:
        outputs = b.inline(graph, graph.inputs)
        for at, y in enumerate(graph.outputs):
            if y in suspects:
                b.source = y.name
                outputs[at] = _below_extremes(b, outputs[at])
        return b.finish(graph.inputs, outputs)


def _may_be_extreme_of_nothing(operator: Operator) -> bool:
    op = operator.op
    if not isinstance(op, _EXTREMES) or operator.inputs[0].dtype != int64:
        return False
    sizes = operator.inputs[0].shape
    return isinstance(op, segments.SegmentReduce) or not all(dims.is_nonnegative(sizes[axis] - 1) for axis in op.axes)


def _keeps_magnitude(operator: Operator, x: Array) -> bool:
    op = operator.op
    return x in operator.inputs[op.data] and bool(op.moves or isinstance(op, _EXTREMES + _SHIFTING))


def _below_extremes(b: Builder, x: Array) -> Array:
    return _checked(b, x, b.abs(b.cast(_bits(b, x), float32)) > 2.0**31 - SMALL_STEP)


def _check_cast_of_extreme(b: Builder, op: Op, *inputs: Array) -> Array | None:
    return b.emit(op, _below_extremes(b, inputs[0])) if type(op) is Cast and inputs[0].dtype == int64 else None


def _may_overflow(operator: Operator) -> bool:
    return bool(checks[type(operator.op)]) and any(
        x.dtype in (int64, uint32) for x in (*operator.inputs, *operator.outputs)
    )


def _is_cast_to_float(op: Op) -> bool:
    return isinstance(op, Cast) and dtypes.is_float(op.dtype)


def _checked(b: Builder, x: Array, is_wrong: Array) -> Array:
    return b.emit(Checked(), x, b.emit(reductions.AnyOf((0,), False), b.reshape(is_wrong, [-1])))


def _bits(b: Builder, x: Array) -> Array:
    """As int32, but for the lowest bit: setting it keeps the runtime from merging the casts before and after."""
    return b.emit(BitwiseOr(), *b.alike(b.cast(x, int32), 1))


def _is_far(b: Builder, y: Array, estimate: Array) -> Array:
    return b.abs(estimate - b.cast(_bits(b, y), float32)) > ROUNDING


@checks(elementwise.Add, elementwise.Sub, elementwise.Mul, elementwise.Square, elementwise.Pow, LeftShift)
@checks(reductions.Sum, reductions.Prod, reductions.Cumsum, reductions.Mean, elementwise.SquaredDifference)
@checks(MatMul, ScatterNd, segments.SegmentSum, segments.SegmentProd)
def check_arithmetic(b: Builder, op: Op, *inputs: Array) -> Array | None:
    data = inputs[op.data]
    if data[0].dtype != int64 or all(x.constant or x.known is not None for x in data):  # sizes always fit
        return None
    is_step = isinstance(op, elementwise.Add | elementwise.Sub) and any(map(_is_small_step, data))
    if is_step and any(map(_is_index, data)):
        return None
    if _is_random_bits(inputs[0]):
        return None
    y, reals = native(b, op, *inputs), [b.cast(x, float32) if x.dtype == int64 and x in data else x for x in inputs]
    estimate = reals[0] * b.pow(2.0, reals[1]) if isinstance(op, LeftShift) else b.emit(op, *reals)
    return _checked(b, y, _is_far(b, y, estimate))


def _is_random_bits(x: Array) -> bool:
    """A random integer is put together from several draws, and its lowest 32 bits are as random as all of them."""
    for _ in range(MAX_SEARCH_DEPTH):
        step = x.made_by((elementwise.Add, elementwise.Mul, Cast, Reshaping, Slice))
        if step is None:
            break
        x = step.inputs[0]
    return x.made_by(RandomUniform) is not None


def _is_index(x: Array) -> bool:
    while step := x.made_by((Reshaping, Slice)):
        x = step.inputs[0]
    return x.made_by((Where, reductions.ArgReduce)) is not None


def _is_small_step(x: Array) -> bool:
    return x.splat is not None and abs(x.splat) <= SMALL_STEP


@checks(Cast)
def check_cast(b: Builder, op: Cast, x: Array) -> Array | None:
    if x.dtype == uint32 and _is_cast_to_float(op):
        signed = native(b, Cast(float32), x)
        return b.cast(b.select(signed < 0, signed + 2.0**32, signed), op.dtype)
    if x.dtype == uint32 and op.dtype == int64:
        return native(b, op, _below_sign_bit(b, x))
    if dtypes.is_float(x.dtype) and op.dtype == int64:
        # What int64 cannot hold either has no right answer, and graphs mask it out afterwards.
        size = b.abs(b.cast(x, float32))
        return _checked(b, native(b, op, x), (size >= 2.0**31) & (size < 2.0**63))
    return None


@checks(elementwise.Less, elementwise.LessEqual, elementwise.Maximum, elementwise.Minimum)
@checks(elementwise.Div, elementwise.FloorDiv, elementwise.FloorMod)
@checks(reductions.Max, reductions.Min, reductions.Mean, reductions.ArgReduce)
def check_unsigned_operands(b: Builder, op: Op, *inputs: Array) -> Array | None:
    """Other operators give the same bits for uint32 as for int32."""
    if inputs[0].dtype != uint32:
        return None
    return native(b, op, *(x if x.constant else _below_sign_bit(b, x) for x in inputs))


def _below_sign_bit(b: Builder, x: Array) -> Array:
    return _checked(b, x, _bits(b, x) < 0)
