"""Special functions."""

from __future__ import annotations

import functools

from toco_py.decompositions import special_functions
from toco_py.decompositions.special_functions import bessel_i, scaled_bessel_i
from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.ir.dtypes import float32
from toco_py.ir.model import Array
from toco_py.ops import math_functions
from toco_py.ops.builder import Builder


@converts("Lgamma")
def ConvertLgammaOperator(b: Builder, node: Node, x: Array) -> Array:
    return b.emit(math_functions.Lgamma(), x)


@converts("Digamma", "Erfinv", "Ndtri")
def ConvertSpecialOperator(b: Builder, node: Node, x: Array) -> Array:
    return b.cast(getattr(special_functions, node.op.lower())(b, b.cast(x, float32)), x.dtype)


@converts("BesselI0", "BesselI1", "BesselI0e", "BesselI1e")
def ConvertBesselOperator(b: Builder, node: Node, x: Array) -> Array:
    function = scaled_bessel_i if node.op.endswith("e") else bessel_i
    return b.cast(function(b, b.cast(x, float32), int("1" in node.op)), x.dtype)


@converts("Igamma", "Igammac", "Betainc", "Zeta", "Polygamma")
def ConvertSeriesOperator(b: Builder, node: Node, *operands: Array) -> Array:
    from toco_py.decompositions import special_series

    shape = b.shape(functools.reduce(b.add, operands))
    alike = [b.broadcast_to(b.cast(x, float32), shape) for x in operands]
    return b.cast(getattr(special_series, node.op.lower())(b, *alike), operands[0].dtype)
