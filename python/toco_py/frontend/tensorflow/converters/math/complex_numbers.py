"""Operators that make complex numbers or take them apart."""

from __future__ import annotations

from toco_py.decompositions.complex_numbers import Pair, conjugate
from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.converters.delegation import convert_as
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.ir.model import Array
from toco_py.ops import complex_numbers
from toco_py.ops.builder import Builder


@converts("Complex")
def ConvertComplexOperator(b: Builder, node: Node, real: Array, imag: Array) -> Array:
    return Pair(real, imag).joined(b)


@converts("Real", "Imag")
def ConvertPartOperator(b: Builder, node: Node, z: Array) -> Array:
    return b.emit(getattr(complex_numbers, node.op)(), z)


@converts("ComplexAbs")
def ConvertComplexAbsOperator(b: Builder, node: Node, z: Array) -> Array:
    return Pair.of(b, z).magnitude(b)


@converts("Angle")
def ConvertAngleOperator(b: Builder, node: Node, z: Array) -> Array:
    return Pair.of(b, z).angle(b)


@converts("Conj")
def ConvertConjOperator(b: Builder, node: Node, z: Array) -> Array:
    return conjugate(b, z)


@converts("ConjugateTranspose")
def ConvertConjugateTransposeOperator(b: Builder, node: Node, x: Array, perm: Array) -> Array:
    return convert_as("Transpose", b, node, conjugate(b, x), perm)
