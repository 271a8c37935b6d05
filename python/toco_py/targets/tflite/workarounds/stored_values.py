"""Operators on quantised tensors that have no kernel, or no sound one, computed on the stored values as int32.

These forms run in old releases and in TensorFlow Lite Micro too.
"""

from __future__ import annotations

import numpy as np

from toco_py.ir.dtypes import DType, int8, int16, int32, uint8
from toco_py.ir.model import Array, Quantization
from toco_py.ir.op import Op
from toco_py.ops.elementwise import Add, Cast, Comparison, Div, Equal, Log, Maximum, Minimum, Mul, Rsqrt
from toco_py.ops.indexing import Gather, ScatterNd
from toco_py.ops.quantization import Requantize, Tabulated
from toco_py.ops.reductions import Cumsum
from toco_py.ops.segments import SegmentSum
from toco_py.passes.editor import RuleEditor, constant
from toco_py.passes.rewriter import Rules

# Beyond about the margin, this many neighbouring 16-bit values share an entry, which makes a table 20 kB.
COARSE_STEP, FINE_MARGIN = 8, 896
FRACTION = 1 << 15  # the most by which a 16-bit value can be multiplied

on_stored_values = Rules()
instead_of_interpolation = Rules()  # for a CPU: an accelerator runs only the kernels


def _params(x: Array) -> tuple[float, int]:
    assert x.quantization is not None
    return x.quantization.scale.item(), x.quantization.zero_point.item()


def _levels(dtype: DType) -> np.ndarray:
    return np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1)


def _affine(e: RuleEditor, x: Array, offset: int = 0, factor: int = 1) -> Array:
    """(stored + offset) * factor"""
    if x.constant:
        return constant((x.value.astype(int32) + offset) * factor)
    result = e.emit(Cast(int32), x)
    result = e.emit(Add(), result, constant(offset)) if offset else result
    return e.emit(Mul(), result, constant(factor)) if factor != 1 else result


def _steps(e: RuleEditor, x: Array, factor: int = 1) -> Array:
    """The real value in units of its scale, times the factor."""
    return _affine(e, x, -_params(x)[1], factor)


def _result(e: RuleEditor, scale: float, op: Op, *operands: Array) -> Array:
    """The operator's output, from an int32 op that gives it in units of `scale`."""
    wide = Array(int32, e.outputs[0].shape)
    wide.quantization = Quantization(np.array([scale], np.float32), np.zeros(1, int))
    result, (y,) = e.emit(op, *operands, like=wide), e.outputs
    if y.dtype == uint8 and y.quantization:  # the kernel gives only signed types
        signed = Array(int8, y.shape)
        signed.quantization = y.quantization._replace(zero_point=y.quantization.zero_point - 128)
        result = e.emit(Requantize(), result, like=signed)
    return e.emit(Requantize(), result, like=y)


@on_stored_values(Tabulated)
def look_up(e: RuleEditor, op: Op, x: Array) -> Array:
    """Functions are steepest near zero, so only there does each 16-bit value have an entry of its own."""
    (y,), levels = e.outputs, _levels(x.dtype)
    assert x.quantization is not None and y.quantization is not None
    if x.dtype == int16:
        stored, first = _affine(e, x), int(levels[0]) // COARSE_STEP - FINE_MARGIN
        coarse = e.emit(Div(), stored, constant(COARSE_STEP))
        above, below = (e.emit(Add(), coarse, constant(margin)) for margin in (FINE_MARGIN, -FINE_MARGIN))
        indices = e.emit(Add(), e.emit(Maximum(), e.emit(Minimum(), stored, above), below), constant(-first))
        quotients = np.trunc(levels / COARSE_STEP).astype(int)
        places = levels.clip(quotients - FINE_MARGIN, quotients + FINE_MARGIN) - first
        levels = np.bincount(places, levels) / np.bincount(places)
    else:
        indices = _affine(e, x, -levels[0])
    with np.errstate(all="ignore"):
        values = y.quantization.stored(np.nan_to_num(np.asarray(op.evaluate(x.quantization.real(levels)))), y.dtype)
    table = constant(values, y.dtype)
    table.quantization = y.quantization
    return e.emit(Gather(0), table, indices, like=y)


@instead_of_interpolation(Log, Rsqrt)
def look_up_steep_function(e: RuleEditor, op: Op, x: Array) -> Array | None:
    """The 16-bit kernels interpolate between every 128th value, which is far off for small ones."""
    return look_up(e, op, x) if x.dtype == int16 and x.quantization else None


@on_stored_values(Comparison)
def compare(e: RuleEditor, op: Comparison, x: Array, y: Array) -> Array | None:
    """The quantised kernels abort on a scale of 1 or more, and lose small differences."""
    if not (x.quantization and y.quantization):
        return None
    if x.constant or y.constant:
        data, limit = (y, x) if x.constant else (x, y)
        assert data.quantization is not None and limit.quantization is not None
        # In half steps, a limit is a level or lies between two.
        reals, limits = data.quantization.real(_levels(data.dtype)), limit.quantization.real(limit.value)
        first, after = (np.searchsorted(reals, limits, side) + np.iinfo(data.dtype).min for side in ("left", "right"))
        pair = [_affine(e, data, factor=2), constant(first + after - 1)]
        return e.emit(op, *(pair[::-1] if x.constant else pair), like=e.outputs[0])
    if _params(x) == _params(y):
        return e.emit(op, _affine(e, x), _affine(e, y), like=e.outputs[0])
    unit = max(_params(x)[0], _params(y)[0]) / FRACTION
    return e.emit(op, *(_steps(e, each, max(round(_params(each)[0] / unit), 1)) for each in (x, y)), like=e.outputs[0])


@on_stored_values(Div)
def divide(e: RuleEditor, op: Div, x: Array, y: Array) -> Array | None:
    """Only recent releases have the kernel, and it fails where a divisor rounds to zero. Here that is one step."""
    if not x.quantization:
        return None
    divisor, one = _steps(e, y), constant(1)
    if _params(y)[1] == np.iinfo(y.dtype).min:
        divisor = e.emit(Maximum(), divisor, one)
    else:
        divisor = e.emit(Add(), divisor, e.emit(Cast(int32), e.emit(Equal(), divisor, constant(0))))
    return _result(e, _params(x)[0] / _params(y)[0] / FRACTION, op, _steps(e, x, FRACTION), divisor)


@on_stored_values(Cast)
def cast_to_real(e: RuleEditor, op: Cast, x: Array) -> Array | None:
    return _result(e, 1.0, Cast(int32), x) if e.outputs[0].quantization else None


@on_stored_values(Cumsum, ScatterNd, SegmentSum)
def add_up(e: RuleEditor, op: Op, *inputs: Array) -> Array | None:
    data = next((x for x in inputs if x.quantization), None)
    if data is None:
        return None
    return _result(e, _params(data)[0], op, *(_steps(e, x) if x is data else x for x in inputs))
