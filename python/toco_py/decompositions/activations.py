"""Activation functions in terms of arithmetic."""

from __future__ import annotations

import math

from toco_py.decompositions import decomposes
from toco_py.ir.model import Array
from toco_py.ops.activations import Clamp, Gelu, HardSwish, LeakyRelu, LogSoftmax, PRelu
from toco_py.ops.builder import Builder
from toco_py.ops.math_functions import Erfc


@decomposes(Clamp)
def clamp(b: Builder, op: Clamp, x: Array) -> Array:
    return op.by_min_max(b, x)


@decomposes(LeakyRelu)
def leaky_relu(b: Builder, op: LeakyRelu, x: Array) -> Array:
    return b.select(x > 0, x, x * op.alpha)


@decomposes(PRelu)
def prelu(b: Builder, op: PRelu, x: Array, slope: Array) -> Array:
    return b.select(x >= 0, x, x * slope)


@decomposes(HardSwish)
def hard_swish(b: Builder, op: HardSwish, x: Array) -> Array:
    return x * (b.clamp(x + 3, 0, 6) / 6)


@decomposes(Gelu)
def gelu(b: Builder, op: Gelu, x: Array) -> Array:
    if op.approximate:
        return 0.5 * x * (1 + b.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * b.emit(Erfc(), x * -math.sqrt(0.5))


@decomposes(LogSoftmax)
def log_softmax(b: Builder, op: LogSoftmax, x: Array) -> Array:
    shifted = x - b.max(x, [op.axis], keep_dims=True)
    return shifted - b.log(b.sum(b.exp(shifted), [op.axis], keep_dims=True))
