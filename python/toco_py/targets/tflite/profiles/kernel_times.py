"""Estimates of the nanoseconds that LiteRT's operators take, with XNNPACK on one x86-64 core that has AVX-512 VNNI.

Only their ratios matter. They were fitted to single operators of 0.2 to 100 million multiplications or elements.
"""

from __future__ import annotations

import math

from toco_py.ir.model import Operator
from toco_py.ops import activations, elementwise, image, linear, reductions
from toco_py.ops.activations import core_op
from toco_py.quantize.kernels import Sizes
from toco_py.quantize.schemes import Scheme

CONVERSION = 0.045  # for each element, between float and int8

# For each element of the largest operand: in float, int8 and int16. XNNPACK leaves the slow ones to plain kernels.
_ELEMENT: dict[type, tuple[float, float, float]] = {
    **dict.fromkeys([elementwise.Add, elementwise.Sub], (0.13, 0.08, 1.4)),
    **dict.fromkeys([activations.Sigmoid, activations.Tanh, activations.Elu], (0.12, 0.015, 1.5)),
    **dict.fromkeys([activations.Clamp, activations.PRelu, activations.HardSwish, elementwise.Abs], (0.08, 2.6, 2.6)),
    **dict.fromkeys([activations.Gelu, elementwise.Exp], (0.13, 0.2, 0.9)),
    **dict.fromkeys([reductions.Mean, reductions.Sum, reductions.Max, reductions.Min], (0.04, 0.03, 2.0)),
    elementwise.Mul: (0.11, 0.17, 2.8),
    elementwise.SquaredDifference: (0.12, 5.7, 5.7),
    elementwise.Rsqrt: (0.15, 50.0, 1.1),
    activations.Softmax: (0.28, 1.8, 4.5),
    activations.LogSoftmax: (1.0, 0.9, 4.5),
    image.AvgPool: (0.06, 0.8, 2.6),
    image.ResizeBilinear: (0.2, 0.22, 1.8),
    image.ResizeNearest: (0.15, 0.15, 0.15),
}
_OTHER_ELEMENT = (0.09, 0.03, 0.2)
# For each multiplication.
_DENSE, _DEPTHWISE, _PRODUCT = (0.0078, 0.002, 0.3), (0.024, 0.022, 1.2), (0.013, 0.2, 0.43)
# XNNPACK leaves these to the plain kernels, with int8 weights and float data.
_PLAIN_DEPTHWISE, _WIDENED_DENSE, _WIDENED_GROUPS = 0.15, 0.043, 0.36
_WEIGHT = (0.04, 0.008, 0.008)  # reading each one from memory
_RESULT = 0.07
_DYNAMIC_ELEMENT, _DYNAMIC_ROW = 0.2, 12.0
_COLUMNS = {Scheme.INT8: 1, Scheme.DYNAMIC: 1, Scheme.INT16: 2}


def time(operator: Operator, scheme: Scheme, sizes: Sizes) -> float:
    op, column = core_op(operator), _COLUMNS.get(scheme, 0)
    if isinstance(op, linear.Layer) and operator.inputs[1].is_static:
        return _layer_time(operator, scheme, sizes)
    if isinstance(op, linear.MatMul):
        inner = operator.inputs[0].shape[-2 if op.transpose_x else -1]
        return _PRODUCT[column] * sizes(operator.outputs[0]) * (inner if isinstance(inner, int) else 64)
    elements = max((sizes(x) for x in (*operator.inputs, *operator.outputs) if not x.constant), default=0)
    return _ELEMENT.get(type(op), _OTHER_ELEMENT)[column] * elements


def _layer_time(layer: Operator, scheme: Scheme, sizes: Sizes) -> float:
    op, column = core_op(layer), _COLUMNS.get(scheme, 0)
    *window, inputs, outputs = layer.inputs[1].static_shape
    groups = op.groups if isinstance(op, linear.Conv) else 1
    data, results, taps = sizes(layer.inputs[0]), sizes(layer.outputs[0]), math.prod(window)
    if groups > 1 and inputs == 1:
        is_plain_kernel = scheme is Scheme.DYNAMIC or (scheme is Scheme.WEIGHTS and outputs != groups)
        return results * (taps * (_PLAIN_DEPTHWISE if is_plain_kernel else _DEPTHWISE[column]) + _RESULT)
    rows = data / max(inputs, 1) if isinstance(op, linear.ConvTranspose) else results / max(outputs, 1)
    # The kernels work on whole vectors of channels.
    products = rows * taps * (math.ceil(inputs / 8) * 8 if column == 1 else inputs) * math.ceil(outputs / 16) * 16
    rate = _DENSE[column]
    if scheme is Scheme.WEIGHTS and (groups > 1 or isinstance(op, linear.Dense)):
        rate = _WIDENED_GROUPS if groups > 1 else _WIDENED_DENSE
    total = max(products * rate, taps * inputs * outputs * _WEIGHT[column]) + results * _RESULT
    if scheme is Scheme.DYNAMIC:
        total += _DYNAMIC_ELEMENT * data + _RESULT * results + _DYNAMIC_ROW * rows * isinstance(op, linear.Dense)
    return total
