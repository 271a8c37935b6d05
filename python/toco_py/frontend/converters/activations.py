"""Activation functions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import math
import numpy as np

from toco_py.errors import Invalid, Unsupported
from toco_py.frontend.converter_map import converts
from toco_py.frontend.node import Node, constant_int, constant_ints
from toco_py.ir import dims, dtypes
from toco_py.ir.model import Array
from toco_py.ops import activations, blocks, elementwise, image, indexing, linear, reductions, shapes, slicing, windows
from toco_py.ops.base import Op, normalize_axis, require
from toco_py.ops.builder import Builder


@converts("Relu", "Relu6")
def ConvertReluOperator(b: Builder, node: Node, x: Array) -> Array:
    return b.clamp(x, 0, 6 if node.op == "Relu6" else math.inf)


@converts("Tanh", "Sigmoid", "Elu")
def ConvertSmoothActivationOperator(b: Builder, node: Node, x: Array) -> Array:
    return b.emit(getattr(activations, node.op)(), x)


@converts("LeakyRelu")
def ConvertLeakyReluOperator(b: Builder, node: Node, x: Array) -> Array:
    return b.emit(activations.LeakyRelu(node.attr("alpha")), x)


@converts("Softmax", "LogSoftmax")
def ConvertSoftmaxOperator(b: Builder, node: Node, x: Array) -> Array:
    return b.emit(getattr(activations, node.op)(normalize_axis(-1, x.rank)), x)
